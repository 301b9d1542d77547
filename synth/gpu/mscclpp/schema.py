"""The keys of an MSCCL++ execution plan. Like its loader, this ignores unknown ones."""

from __future__ import annotations

from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Whole = Annotated[int, Field(ge=0, lt=1 << 64)]
Positive = Annotated[int, Field(ge=1, lt=1 << 32)]
BufferType = Literal["i", "o", "s"]
ChannelType = Literal["memory", "port", "switch", "none"]
MAX_RANKS = 4096
Value = TypeVar("Value")


def _refuse_null(value: Value | None) -> Value:
    if value is None:
        raise ValueError("the loader throws on null here: leave the key out")
    return value


Omissible = Annotated[Value | None, AfterValidator(_refuse_null)]


class _Keys(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Operand(_Keys):
    index: Whole
    size: Whole
    type: Omissible[BufferType] = None
    buffer_id: Omissible[Whole] = None
    switch_channel_id: Omissible[Whole] = None


class Share(_Keys):
    tb_id: Whole
    tbg_size: Positive


class Passes(_Keys):
    unit_size: Positive
    num_chunks: Positive


class Op(_Keys):
    name: str
    channel_type: ChannelType = "none"
    channel_ids: list[Whole] = Field(default_factory=list)
    src_buff: list[Operand] = Field(default_factory=list)
    dst_buff: list[Operand] = Field(default_factory=list)
    semaphore_ids: list[Whole] = Field(default_factory=list)
    tbg_info: Omissible[Share] = None
    barrier_id: Whole = 0
    num_threadblocks: Whole = 0
    reduce_op: str = "sum"
    iter_context: Omissible[Passes] = None
    ops: list[Op] = Field(default_factory=list)


class BlockChannels(_Keys):
    channel_type: ChannelType
    channel_ids: list[Whole]


class BlockBuffers(_Keys):
    access_channel_type: ChannelType
    remote_buffer_ids: list[Whole]


class Block(_Keys):
    id: Whole
    ops: list[Op]
    channels: list[BlockChannels]
    remote_buffer_refs: list[BlockBuffers] = Field(default_factory=list)


class Group(_Keys):
    size: Whole
    ranks: list[Whole]


class Channels(_Keys):
    channel_type: ChannelType
    connected_to: list[Whole] | None = None
    buffer_type: BufferType | None = None
    rank_groups: list[Group] | None = None


class RemoteBuffer(_Keys):
    rank: Whole
    type: BufferType
    access_channel_types: list[ChannelType]


class Semaphore(_Keys):
    init_value: Whole


class Gpu(_Keys):
    id: Whole
    input_chunks: Whole
    output_chunks: Whole
    scratch_chunks: Whole
    channels: list[Channels]
    remote_buffers: list[RemoteBuffer]
    threadblocks: list[Block]
    semaphores: list[Semaphore] = Field(default_factory=list)


class Document(_Keys):
    name: str
    collective: str
    protocol: str
    inplace: bool
    gpus: Annotated[list[Gpu], Field(min_length=1, max_length=MAX_RANKS)]
    reuse_resources: bool = False
    use_double_scratch_buffer: bool = False
    buffer_alignment: Positive = 16
    num_threads_per_block: Whole = 1024
    min_message_size: Whole = 0
    max_message_size: Whole = (1 << 64) - 1
