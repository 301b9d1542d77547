"""What the XML runtimes share, and how they cut a call of some size into tiles and messages."""

from synth.gpu.targets import TARGETS, Target

XML_TARGETS = tuple(target for target in TARGETS.values() if target.format == "msccl")
FIFO_DEPTH = {"Simple": 2, "LL": 8, "LL128": 8}  # unread messages per connection
MAX_ELEMENTS = 4095  # <algo>, every <gpu>, and one rank's blocks and steps
MAX_CHILDREN = 1024
MAX_CLASSIC_FILES = 4
MAX_OFFSET = 32767
MAX_AWAITED_BLOCK = 127
MAX_FUSED_REDUCTIONS = 16
BLOCKS_PER_CHANNEL = 32  # that send, and as many that receive
_TILE_BYTES = {"Simple": 2 << 20, "LL": 32 << 10, "LL128": 576_000}
_RCCL_TILE_BYTES = _TILE_BYTES | {"LL": 16 << 10, "LL128": 50_176}  # it has 256 threads, and LL128 lines of 64 bytes


def is_classic(target: Target) -> bool:
    return target.name == "msccl-classic"


def spelling(collective: str, target: Target) -> str:
    return target.reduce_scatter if collective == "reducescatter" else collective


def tile_bytes(protocol: str, target: Target) -> int:
    """With the runtime's default buffer sizes."""
    return (_RCCL_TILE_BYTES if target.name == "rccl" else _TILE_BYTES)[protocol]


def tiling(size: int, chunks: int, protocol: str, target: Target) -> tuple[int, int]:
    """For a buffer of so many chunks: the tiles of a chunk, and the most chunks in a message."""
    tile, chunk = tile_bytes(protocol, target), max(1, -(-size // chunks))
    return -(-chunk // tile), max(1, tile // chunk)


def shards_per_loop(collective: str, rank_count: int) -> int:
    """The shards that `nchunksperloop` and the size range cover."""
    return rank_count if collective in ("allgather", "reducescatter", "alltoall") else 1


def loops_per_buffer(collective: str, rank_count: int) -> int:
    """A rank's largest buffer over the size that the runtime matches, which for these two is one shard."""
    return rank_count if collective in ("gather", "scatter") else 1
