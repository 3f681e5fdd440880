_BASE_: [retinanet.yaml, ../variants/v2f_retinanet.yaml]
OUTPUT_DIR: output/mini/v2f_retinanet
