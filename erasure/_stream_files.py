"""Streams in files: one file for each fragment index, holding that fragment of every stripe."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from erasure._codec import Codec, Pieces
from erasure._errors import NotEnoughFragments, Reason, SetAside
from erasure._format import Manifest
from erasure._health import Health
from erasure._io import Reader, Sink, Writer, check_file, checked_files, map_ahead, read_fully
from erasure._stored_stream import Sources, StoredStream, StoredStripe
from erasure._streams import STRIPE_SIZE, ChainWriter, decode_stripe, stream_error


def _checked_sinks(files: Iterable[Writer | None]) -> list[Sink | None]:
    return [None if file is None else Sink(file) for file in checked_files(files, "write")]


def _write(sinks: list[Sink | None], fragments: list[Pieces]) -> None:
    for sink, pieces in zip(sinks, fragments, strict=True):
        if sink is not None:
            sink.write(b"".join(pieces))


def encode_stream(
    codec: Codec,
    source: Reader,
    sinks: Iterable[Writer | None],
    *,
    stripe_size: int = STRIPE_SIZE,
    threads: int = 1,
) -> Manifest:
    """Encode all of `source` into k+m files, in order of index. None skips an absent disk."""
    files = _checked_sinks(sinks)
    chain = ChainWriter(codec, stripe_size, borrow=False)
    check_file(source, "read", "the source")
    if len(files) != codec.k + codec.m or len(files) - files.count(None) < codec.k:
        raise ValueError(f"need {codec.k + codec.m} sinks, of which at most {codec.m} may be None")
    pieces = _pieces(source, stripe_size)
    for stripe in map_ahead(chain.encode_payloads, pieces, threads, stripe_size):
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


def read_manifest(codec: Codec, sources: Sources) -> Manifest:
    """Work out a stream's manifest from the headers in k or more of its files, which must seek."""
    stream = StoredStream(codec, sources, None)
    if not stream.seekable:
        raise ValueError("a manifest can be read only from files that can seek")
    return stream.find_manifest()


def decode_stream(
    codec: Codec, sources: Sources, *, manifest: Manifest | None = None, threads: int = 1
) -> Iterator[bytes]:
    """Yield the object, a stripe at a time, from k or more of its files in any order.

    It is complete only if the iteration ends without an error. None stands for a lost file.
    Without a manifest, nothing is yielded until the files are known to hold one whole object.
    """
    return StoredStream(codec, sources, manifest).map_stripes(
        lambda stored: decode_stripe(codec, stored.stripe, stored.fragments), threads
    )


def verify_stream(
    codec: Codec, sources: Sources, *, manifest: Manifest | None = None
) -> Iterator[Health]:
    """Yield the health of each stripe. A position in `set_aside` is one in `sources`.

    Without a manifest, a stripe of which no header is left ends the report with a StreamError.
    """
    stripes = StoredStream(codec, sources, manifest).stripes(even_if_lost=True)
    return map(partial(_health, codec), stripes)


def _health(codec: Codec, stored: StoredStripe) -> Health:
    health = codec.verify(stored.fragments, identity=stored.stripe.identity)
    tails = [
        SetAside(position, None, Reason.FOREIGN, "bytes follow the last stripe")
        for position in stored.overlong
    ]
    return health._replace(set_aside=(*health.set_aside, *tails)) if tails else health


def rebuild_stream(
    codec: Codec, sources: Sources, sinks: Mapping[int, Writer], *, manifest: Manifest | None = None
) -> None:
    """Write the original file of each index in `sinks`. After an error they are incomplete."""
    if not isinstance(sinks, Mapping):
        raise TypeError(f"sinks must map each index to a file, not be a {type(sinks).__name__}")
    files = _checked_sinks(sinks.values())
    stream = StoredStream(codec, sources, manifest)
    for fragments in stream.map_stripes(partial(_rebuild_stripe, codec, list(sinks))):
        _write(files, [[fragment] for fragment in fragments])


def _rebuild_stripe(codec: Codec, indices: list[int], stored: StoredStripe) -> list[bytes]:
    try:
        return codec.rebuild(stored.fragments, indices, identity=stored.stripe.identity)
    except NotEnoughFragments as error:
        raise stream_error(stored.stripe.number, error) from error
