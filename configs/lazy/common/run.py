"""Everything but the model: CrowdHuman at 2 images a GPU, on V2F-Net's schedule."""

from detectron2.config import LazyCall as L

from crowdped.data.augmentation import build_augmentations
from crowdped.solver import build_lr_multiplier, build_optimizer

dataloader = dict(
    train=dict(
        datasets=["crowdhuman_train"],  # names or annotation files
        images="",
        total_batch_size=16,
        augmentations=L(build_augmentations)(min_sizes=[800], max_size=1400),  # or a list of Detectron2's
    ),
    test=dict(datasets=["crowdhuman_val"], images="", min_size=800, max_size=1400),
    person_categories=[],
    image_format="RGB",
    num_workers=4,
)

# The trainer adds `model` to the first, and `max_iter` to the second.
optimizer = L(build_optimizer)(name="SGD", lr=0.02, momentum=0.9, weight_decay=1e-4)
lr_multiplier = L(build_lr_multiplier)(name="WarmupMultiStepLR", steps=[22500, 25313], warmup_iters=800)

train = dict(
    output_dir="output",
    init_checkpoint="timm://resnet50.tv_in1k",
    max_iter=28125,
    eval_period=1875,
    checkpointer=dict(period=1875),
    amp=dict(enabled=True),
    max_grad_norm=0.0,
    ema_decay=0.0,
    reference_batch_size=16,
    reference_world_size=8,
    device="",  # a GPU if there is one
    cudnn_benchmark=False,
    seed=-1,
)
