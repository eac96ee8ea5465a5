"""Streams in files: one file for each fragment index, holding that fragment of every stripe."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from erasure._buffers import Buffer
from erasure._codec import Codec
from erasure._errors import AmbiguousFragments, NotEnoughFragments
from erasure._format import HEADER_SIZE, Manifest, Stripe
from erasure._io import FragmentFile, Reader, Writer, map_ahead, read_fully, write_fully
from erasure._streams import (
    STRIPE_SIZE,
    ChainReader,
    ChainWriter,
    decode_stripe,
    fill,
    stream_error,
)
from erasure._triage import Health, sound_header

_BYTES_PER_TASK = 3 << 20

Sources = Iterable[Reader | None]


def _write(sinks: Iterable[Writer | None], fragments: list[bytes]) -> None:
    for sink, fragment in zip(sinks, fragments, strict=True):
        if sink is not None:
            write_fully(sink, fragment)


def _stripes_per_task(stripe_size: int) -> int:
    return max(1, _BYTES_PER_TASK // max(stripe_size, 1 << 16))


def encode_stream(
    codec: Codec,
    source: Reader,
    sinks: Iterable[Writer | None],
    *,
    stripe_size: int = STRIPE_SIZE,
    threads: int = 1,
) -> Manifest:
    """Encode all of `source` into k+m files, in order of index. None skips an absent disk."""
    files, chain = list(sinks), ChainWriter(codec, stripe_size)
    if len(files) != codec.k + codec.m or len(files) - files.count(None) < codec.k:
        raise ValueError(f"need {codec.k + codec.m} sinks, of which at most {codec.m} may be None")
    pieces = _pieces(source, stripe_size)
    for stripe in map_ahead(partial(fill, codec), pieces, threads, _stripes_per_task(stripe_size)):
        for fragments in chain.add(stripe):
            _write(files, fragments)
    fragments, manifest = chain.finish()
    _write(files, fragments)
    return manifest


def _pieces(source: Reader, size: int) -> Iterator[bytes]:
    while piece := read_fully(source, size):
        yield piece
        if len(piece) < size:  # A file that grows later must not put a short stripe in the middle.
            return


def _stripe_size(codec: Codec, headers: list[bytes]) -> int:
    """What most of the files say that the first stripe holds."""
    indices: dict[Stripe, set[int]] = defaultdict(set)
    for stripe, index in filter(None, map(sound_header, headers)):
        indices[stripe].add(index)
    first = [s for s in indices if s[:3] == (codec.matrix, codec.k, codec.m) and not s.number]
    rivals = [stripe for stripe in first if len(indices[stripe]) >= codec.k]
    if len({stripe.length for stripe in rivals}) > 1:
        raise AmbiguousFragments(tuple(sorted(stripe.identity for stripe in rivals)))
    return max(first, key=lambda stripe: len(indices[stripe])).length if first else 0


class _StoredStream:
    """Reads the files in step, and yields each stripe with whatever they hold of it."""

    def __init__(self, codec: Codec, sources: Sources, manifest: Manifest | None) -> None:
        self._codec, self._chain = codec, ChainReader(codec, manifest)
        self._files = list(map(FragmentFile, sources))
        self._headers = [file.read(HEADER_SIZE) for file in self._files]
        self.stripe_size = manifest.stripe_size if manifest else _stripe_size(codec, self._headers)

    def __iter__(self) -> Iterator[tuple[Stripe, list[Buffer]]]:
        chain, files, size = self._chain, self._files, self._codec.fragment_size(self.stripe_size)
        fragments: list[Buffer] = [
            header + file.read(size - HEADER_SIZE)
            for header, file in zip(self._headers, files, strict=True)
        ]
        while not (stripe := chain.next_among(fragments)).last:
            chain.advance(stripe)
            yield stripe, fragments
            fragments = [file.read(size) for file in files]
        # More after the last stripe is a fault of that file, and so of that fragment.
        ended = [b"" if file.read(1) else f for f, file in zip(fragments, files, strict=True)]
        if any(fragments) and not any(ended):
            raise stream_error(stripe.number + 1, "the stream goes on after its last stripe")
        yield stripe, ended


def decode_stream(
    codec: Codec, sources: Sources, *, manifest: Manifest | None = None, threads: int = 1
) -> Iterator[bytes]:
    """Yield the object, a stripe at a time, from k or more of its files in any order.

    It is complete only if the iteration ends without an error. None stands for a lost file.
    """
    stream = _StoredStream(codec, sources, manifest)
    batch = _stripes_per_task(stream.stripe_size)
    return map_ahead(lambda item: decode_stripe(codec, *item), stream, threads, batch)


def verify_stream(
    codec: Codec, sources: Sources, *, manifest: Manifest | None = None
) -> Iterator[Health]:
    """Yield the health of each stripe. A position in `set_aside` is one in `sources`."""
    for stripe, fragments in _StoredStream(codec, sources, manifest):
        yield codec.verify(fragments, identity=stripe.identity)


def rebuild_stream(
    codec: Codec, sources: Sources, sinks: Mapping[int, Writer], *, manifest: Manifest | None = None
) -> None:
    """Write the original file of each index in `sinks`."""
    for stripe, fragments in _StoredStream(codec, sources, manifest):
        try:
            _write(sinks.values(), codec.rebuild(fragments, sinks, identity=stripe.identity))
        except NotEnoughFragments as error:
            raise stream_error(stripe.number, error) from error
