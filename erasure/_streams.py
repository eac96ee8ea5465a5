"""Objects of any size as a chain of stripes. No I/O here: data is pushed in and results come back.

Each stripe's header holds its number, whether it is the last, and the identity of the stripe before
it. So a stripe is accepted only after the same stripes that it followed when it was written.
"""

import operator
from array import array
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from erasure._buffers import Buffer, byte_view, listed
from erasure._codec import Codec, Pieces, Stored, can_borrow, check_arguments
from erasure._errors import AmbiguousFragments, NotEnoughFragments, StreamError
from erasure._format import Manifest, Stripe, c_scheme
from erasure._health import describe, indices_by_stripe
from erasure._isal import allocate_many, allocate_owned, ffi, gather, lib, pin
from erasure._plans import plans_for

STRIPE_SIZE = 1 << 20
_F = TypeVar("_F")


class PendingStripe(NamedTuple):
    """A stripe whose payloads are written, but not yet its headers.

    If it has `borrowed` its data, `owned` holds only the rest of each fragment.
    """

    owned: list[bytes]
    length: int
    digest: int
    borrowed: memoryview | None


class ChainWriter:
    """Encodes a stream's stripes. Each gets its headers once it is known if another follows.

    Fragments come as lists of pieces. Without `borrow`, each list is one `bytes`.
    """

    def __init__(self, codec: Codec, stripe_size: int, borrow: bool) -> None:
        check_arguments(codec)
        if operator.index(stripe_size) < 1:
            raise ValueError(f"a stripe size must be positive, not {stripe_size}")
        self._codec, self._stripe_size = codec, operator.index(stripe_size)
        self._scheme = c_scheme(codec.matrix, codec.k, codec.m)
        self._plan = plans_for(codec.matrix, codec.k, codec.m).encoding
        self._borrow = borrow
        self._waiting: PendingStripe | None = None
        self._identities = array("Q")
        self._length = 0

    def encode_payloads(self, data: bytes | memoryview) -> PendingStripe:
        """Compute a stripe's parity and checksums. Threads may call this in any order."""
        codec, view = self._codec, memoryview(data)
        if borrow := self._borrow and can_borrow(codec, view):
            owned = allocate_owned(ffi.buffer(self._scheme), len(view))
        else:
            owned = allocate_many([codec.fragment_size(len(view))] * (codec.k + codec.m))
        held = [view, *owned]
        digest = lib.sp_encode_payloads(self._scheme, self._plan, pin(held), borrow)
        return PendingStripe(owned, len(view), digest, view if borrow else None)

    def add(self, stripe: PendingStripe) -> list[list[Pieces]]:
        """Take the next stripe, and return the fragments of the one before it, if any."""
        earlier, self._waiting = self._waiting, stripe
        return [self._write_headers(earlier, last=False)] if earlier else []

    def finish(self) -> tuple[list[Pieces], Manifest]:
        """The last stripe, which for an empty stream is empty, and the manifest."""
        codec = self._codec
        last = self._write_headers(self._waiting or self.encode_payloads(b""), last=True)
        sizes = self._length, self._stripe_size
        return last, Manifest(codec.matrix, codec.k, codec.m, *sizes, self._identities)

    def _write_headers(self, stripe: PendingStripe, last: bool) -> list[Pieces]:
        owned, length, digest, borrowed = stripe
        number = len(self._identities)
        previous = self._identities[-1] if number else 0
        fields = length, digest, number, previous, last, borrowed is not None
        self._identities.append(lib.sp_write_headers(self._scheme, pin(owned), *fields))
        self._length += length
        if borrowed is None:
            return [[fragment] for fragment in owned]
        return gather(ffi.buffer(self._scheme), borrowed, owned)


class _Encoder(Generic[_F]):
    """Cuts chunks into stripes. `form` turns a fragment's pieces into what the caller gets."""

    def __init__(
        self, codec: Codec, stripe_size: int, borrow: bool, form: Callable[[Pieces], _F]
    ) -> None:
        self._form = form
        self._chain, self._stripe_size = ChainWriter(codec, stripe_size, borrow), stripe_size
        self._pieces: list[bytes] = []
        self._room = stripe_size
        self._manifest: Manifest | None = None

    def push(self, chunk: Buffer) -> list[list[_F]]:
        """Take more of the object, and return the stripes that are ready. `chunk` may be reused."""
        self._check_open()
        rest, stripes = byte_view(chunk), []
        while len(rest) >= self._room:
            piece, rest = rest[: self._room], rest[self._room :]
            stripes += self._add(b"".join([*self._pieces, piece]) if self._pieces else piece)
        if rest:
            whole = type(chunk) is bytes and len(chunk) == len(rest)
            self._pieces.append(bytes(chunk if whole else rest))
            self._room -= len(rest)
        return stripes

    def finish(self) -> list[list[_F]]:
        """End the object, and return the remaining stripes: one or two."""
        self._check_open()
        stripes = self._add(b"".join(self._pieces)) if self._pieces else []
        last, self._manifest = self._chain.finish()
        return [*stripes, [*map(self._form, last)]]

    @property
    def manifest(self) -> Manifest:
        """The finished object's manifest."""
        if self._manifest is None:
            raise ValueError("the manifest is ready only after finish()")
        return self._manifest

    def _add(self, data: bytes | memoryview) -> list[list[_F]]:
        self._pieces, self._room = [], self._stripe_size
        ready = self._chain.add(self._chain.encode_payloads(data))
        return [[*map(self._form, stripe)] for stripe in ready]

    def _check_open(self) -> None:
        if self._manifest is not None:
            raise ValueError("the stream is finished")


class StreamEncoder(_Encoder[bytes]):
    """Turns chunks of any size into stripes: lists of k+m fragments, in order of index.

    Append fragment i of every stripe to the same file, and `decode_stream` can read those files.
    """

    def __init__(self, codec: Codec, stripe_size: int = STRIPE_SIZE) -> None:
        super().__init__(codec, stripe_size, False, b"".join)


class VectoredStreamEncoder(_Encoder[Pieces]):
    """A `StreamEncoder` whose fragments are lists of buffers, as from `Codec.encode_vectored`."""

    def __init__(self, codec: Codec, stripe_size: int = STRIPE_SIZE) -> None:
        super().__init__(codec, stripe_size, True, lambda pieces: pieces)


def stream_error(number: int, cause: object) -> StreamError:
    """An error that names the stripe."""
    error = StreamError(f"stripe {number}: {cause}")
    error.position = number
    return error


def decode_stripe(codec: Codec, stripe: Stripe, fragments: Stored) -> bytes:
    """Decode one stripe of a stream, and name it if that fails."""
    try:
        return codec.decode(fragments, identity=stripe.identity)
    except NotEnoughFragments as error:
        raise stream_error(stripe.number, error) from error


class ChainReader:
    """Follows a stream's stripes by their headers, and refuses any that does not come next."""

    def __init__(self, codec: Codec, manifest: Manifest | None) -> None:
        check_arguments(codec, manifest)
        self._codec, self.manifest = codec, manifest
        self._scheme = codec.matrix, codec.k, codec.m
        self._previous = self.number = 0
        self.done = False

    def next_among(self, fragments: Sequence[Buffer | None]) -> Stripe:
        """The stripe among these fragments that comes next."""
        if self.done:
            raise stream_error(self.number, "the stream goes on after its last stripe")
        found = list(indices_by_stripe(fragments))
        fitting = list(filter(self.fits, found))
        if len(fitting) > 1:
            verdicts = ((s, self._codec.verify(fragments, identity=s.identity)) for s in fitting)
            decodable = [
                stripe
                for stripe, health in verdicts
                if health.stripe == stripe and health.decodable
            ]
            if len(decodable) > 1:
                raise AmbiguousFragments(tuple(sorted(stripe.identity for stripe in decodable)))
            fitting = decodable or fitting
        if fitting:
            return fitting[0]
        if found:
            cause = f"it is missing, out of order or of another object: found {describe(found[0])}"
            raise stream_error(self.number, cause)
        raise stream_error(self.number, "no fragment has a valid header: cut short or damaged")

    def advance(self, stripe: Stripe) -> None:
        """Move past the stripe that `next_among` gave."""
        self._previous, self.number, self.done = stripe.identity, stripe.number + 1, stripe.last

    def expected(self) -> Stripe | None:
        """The stripe that the manifest lists next, or None if there is no manifest."""
        return None if self.manifest is None else self.manifest.stripe(self.number)

    def fits(self, stripe: Stripe) -> bool:
        """Whether this stripe may come next."""
        if self.manifest:
            return stripe == self.expected()
        place = stripe.number, stripe.previous
        return stripe[:3] == self._scheme and place == (self.number, self._previous)


class StreamDecoder:
    """Turns a stream's stripes, pushed in order, back into the object.

    The object is complete only when `finish` has returned. The decoder accepts no object but the
    manifest's. With None it decodes whichever object the first stripe belongs to. If the start of
    a stream was overwritten by another object, it then returns those stripes before it raises.
    """

    def __init__(self, codec: Codec, manifest: Manifest | None) -> None:
        self._codec, self._chain = codec, ChainReader(codec, manifest)

    @property
    def done(self) -> bool:
        """Whether the last stripe has been decoded."""
        return self._chain.done

    def push(self, stored: Stored) -> bytes:
        """Decode the next stripe. After an error, push it again with more fragments."""
        fragments = listed(stored, "fragment")
        stripe = self._chain.next_among(fragments)
        data = decode_stripe(self._codec, stripe, fragments)
        self._chain.advance(stripe)
        return data

    def finish(self) -> None:
        """Raise StreamError unless the whole object has been decoded."""
        if not self.done:
            raise stream_error(self._chain.number, "the stream is cut short")
