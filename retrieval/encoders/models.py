"""The encoders, as data: which published weights, what shape they have, and how to run them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nearpix.index.errors import UsageError
from nearpix.retrieval.sources import hashing

DETAILS = ("fast", "normal", "high")


@dataclass(frozen=True)
class Schedule:
    """How many tokens the model works on, which sets its cost.

    Attributes:
        side: The picture is squeezed to a square of `side` × `side` patches, a token each.
        keep: For a layer's number, from 0, how many patch tokens are left after merging in it.
    """

    side: int
    keep: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Architecture:
    """The shape of a vision transformer that normalises before attention and before its MLP.

    Attributes:
        layers: The number of layers.
        heads: The number of attention heads.
        width: The number of channels in a token.
        patch: The side of a patch, in pixels.
        gelu: Whether it was trained with the exact GELU or with the tanh approximation.
        align_corners: When the position table is resized, whether the centres of its corner
            cells stay in place, rather than its outer edges. PyTorch's option has this name.
        epsilon: What layer normalisation adds to the variance.
    """

    layers: int
    heads: int
    width: int
    patch: int
    gelu: Literal["exact", "tanh"]
    align_corners: bool
    epsilon: float = 1e-6


@dataclass(frozen=True)
class MlpNames:
    """A normalisation and two linear layers. `scale` is a tensor of gains on the output."""

    norm: str
    up: str
    down: str
    scale: str | None = None


@dataclass(frozen=True)
class AttentionNames:
    """A normalisation and four linear layers. `scale` is a tensor of gains on the output."""

    norm: str
    query: str
    key: str
    value: str
    output: str
    scale: str | None = None


@dataclass(frozen=True)
class PoolingNames:
    """A head in which one learned token, `query`, attends to all the others.

    `stacked_weight` and `stacked_bias` are tensors that hold the query, key and value layers,
    one above the other. `output` is a linear layer.
    """

    query: str
    stacked_weight: str
    stacked_bias: str
    output: str
    mlp: MlpNames


@dataclass(frozen=True)
class WeightNames:
    """Where the published file keeps each part of the network.

    A linear layer or a normalisation named N is the tensors N.weight and N.bias.

    Attributes:
        patches: The linear layer that makes a token of a patch.
        positions: The tensor with a row for each place: the class token's, if any, then a square.
        layer: What precedes the names in `attention` and `mlp`, with {} for the layer's number.
        attention: The first half of a layer.
        mlp: The second half of a layer.
        final_norm: The normalisation after the last layer.
        summary: What stands for the whole image: the class token's tensor, or a pooling head.
    """

    patches: str
    positions: str
    layer: str
    attention: AttentionNames
    mlp: MlpNames
    final_norm: str
    summary: str | PoolingNames


@dataclass(frozen=True)
class PublishedFile:
    """A file in a model's repository: its name there, its size in bytes, and its hash."""

    name: str
    size: int
    sha256: str

    def is_at(self, path: Path) -> bool:
        """Whether the file at `path` is this one, unchanged."""
        return hashing.sha256(path) == self.sha256


@dataclass(frozen=True)
class TextTower:
    """A transformer that puts a text where the vision tower puts the pictures that it describes.

    Its layers have the shape of the vision tower's, and the same names after `layer`.

    Attributes:
        tokenizer: Its SentencePiece model.
        length: How many tokens it reads: the text's, the end token, and then padding.
        table: The tensor with a row for each token of the vocabulary.
        positions: The tensor with a row for each of the `length` places.
        layer: What precedes the names of a layer's parts, with {} for its number.
        final_norm: The normalisation after the last layer.
        head: The linear layer that makes the vector from the last position.
    """

    tokenizer: PublishedFile
    length: int
    table: str
    positions: str
    layer: str
    final_norm: str
    head: str


@dataclass(frozen=True, eq=False)
class Encoder:
    """A published vision transformer, and how nearpix runs it.

    Attributes:
        repository: Its name on the Hugging Face Hub.
        revision: The commit to download.
        sha256: The hash of its model.safetensors. Any other file is refused.
        size: That file's size in bytes.
        architecture: Its shape.
        names: The names of its weights.
        pixel_mean: Taken from red, green and blue, once they run from 0 to 1.
        pixel_deviation: What they are then divided by.
        schedules: A schedule for each of `DETAILS`.
        scale_each_token: Whether each token in an MLP is rounded to int8 on a scale of its own. It
            costs time, but a model with a few very large tokens would lose the others without it.
        repack_late: Whether its weights are repacked only once it has run a few times, which
            spares a lone query that wait. Its graph is then written to give the same either way.
        alternative: What a user who cannot get the weights may do instead.
        text: Its text tower, if it has one.
    """

    repository: str
    revision: str
    sha256: str
    size: int
    architecture: Architecture
    names: WeightNames
    pixel_mean: tuple[float, float, float]
    pixel_deviation: tuple[float, float, float]
    schedules: Mapping[str, Schedule]
    scale_each_token: bool = False
    repack_late: bool = False
    alternative: str | None = None
    text: TextTower | None = None

    @property
    def name(self) -> str:
        """The repository without its owner, as used in the names of files."""
        return self.repository.rpartition("/")[2]

    def text_tower(self) -> TextTower:
        """`text`, for code that cannot do without it. Raises UsageError if there is none."""
        if self.text is None:
            raise UsageError(f"the model {self.repository} cannot read words")
        return self.text


DINOV2 = Encoder(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    size=88_249_960,
    architecture=Architecture(
        layers=12, heads=6, width=384, patch=14, gelu="exact", align_corners=False
    ),
    names=WeightNames(
        patches="embeddings.patch_embeddings.projection",
        positions="embeddings.position_embeddings",
        layer="encoder.layer.{}.",
        attention=AttentionNames(
            norm="norm1",
            query="attention.attention.query",
            key="attention.attention.key",
            value="attention.attention.value",
            output="attention.output.dense",
            scale="layer_scale1.lambda1",
        ),
        mlp=MlpNames(norm="norm2", up="mlp.fc1", down="mlp.fc2", scale="layer_scale2.lambda1"),
        final_norm="layernorm",
        summary="embeddings.cls_token",
    ),
    pixel_mean=(0.485, 0.456, 0.406),
    pixel_deviation=(0.229, 0.224, 0.225),
    schedules={
        "fast": Schedule(9, {5: 60, 8: 44, 11: 32}),
        "normal": Schedule(13, {4: 140, 6: 100, 8: 72, 11: 32}),
        "high": Schedule(20, {6: 300, 8: 220, 10: 160, 11: 48}),
    },
    alternative="use --probes classic",
)

SIGLIP2 = Encoder(
    repository="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    size=1_500_800_904,
    architecture=Architecture(
        layers=12, heads=12, width=768, patch=16, gelu="tanh", align_corners=True
    ),
    names=WeightNames(
        patches="vision_model.embeddings.patch_embedding",
        positions="vision_model.embeddings.position_embedding.weight",
        layer="vision_model.encoder.layers.{}.",
        attention=AttentionNames(
            norm="layer_norm1",
            query="self_attn.q_proj",
            key="self_attn.k_proj",
            value="self_attn.v_proj",
            output="self_attn.out_proj",
        ),
        mlp=MlpNames(norm="layer_norm2", up="mlp.fc1", down="mlp.fc2"),
        final_norm="vision_model.post_layernorm",
        summary=PoolingNames(
            query="vision_model.head.probe",
            stacked_weight="vision_model.head.attention.in_proj_weight",
            stacked_bias="vision_model.head.attention.in_proj_bias",
            output="vision_model.head.attention.out_proj",
            mlp=MlpNames(
                norm="vision_model.head.layernorm",
                up="vision_model.head.mlp.fc1",
                down="vision_model.head.mlp.fc2",
            ),
        ),
    ),
    pixel_mean=(0.5, 0.5, 0.5),
    pixel_deviation=(0.5, 0.5, 0.5),
    # Words need every token and layer: merging away a seventh of the work costs 0.03 of R@1.
    schedules={"fast": Schedule(9), "normal": Schedule(10), "high": Schedule(14)},
    scale_each_token=True,
    repack_late=True,
    alternative="use --no-words",
    text=TextTower(
        tokenizer=PublishedFile(
            "tokenizer.model",
            4_241_003,
            "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
        ),
        length=64,
        table="text_model.embeddings.token_embedding.weight",
        positions="text_model.embeddings.position_embedding.weight",
        layer="text_model.encoder.layers.{}.",
        final_norm="text_model.final_layer_norm",
        head="text_model.head",
    ),
)

ENCODERS = {encoder.name: encoder for encoder in (DINOV2, SIGLIP2)}
