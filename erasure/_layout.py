"""Where the stripes that a manifest lists lie in their files, and what their headers hold."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

from erasure._buffers import Buffer, checked_indices
from erasure._codec import Codec, check_arguments
from erasure._format import BLOCK_SIZE, CHECKSUM_SIZE, HEADER_SIZE, Manifest, c_scheme
from erasure._isal import allocate, lib, pin
from erasure._plans import Plans, plans_for


def checked_plans(codec: Codec, manifest: Manifest) -> Plans:
    """The codec's plans, once the manifest is known to fit it."""
    if manifest is None:
        raise TypeError("need the object's Manifest; read_manifest can find it")
    check_arguments(codec, manifest)
    return plans_for(codec.matrix, codec.k, codec.m)


class Layout:
    """Where the sub-blocks of one stripe lie in its files."""

    def __init__(self, codec: Codec, manifest: Manifest, number: int) -> None:
        self.stripe, self.plans = manifest.stripe(number), plans_for(codec.matrix, codec.k, codec.m)
        self.offset = number * codec.fragment_size(manifest.stripe_size)
        self.size = -(-self.stripe.length // (codec.k * codec.sub_blocks))
        self.blocks = -(-self.size // BLOCK_SIZE)
        self.stride = self.size + self.blocks * CHECKSUM_SIZE
        self._header_fields = c_scheme(*self.stripe[:3]), *self.stripe[3:]

    def header(self, index: int) -> bytes:
        """The header of the fragment of this index."""
        header = allocate(HEADER_SIZE)
        lib.sp_write_header(*self._header_fields, index, header)
        return header

    def write_fragment(self, file: BytesIO, index: int, computed: Sequence[Buffer]) -> None:
        """Write a fragment from its newly computed sub-blocks, and fill in their checksums."""
        file.write(self.header(index))
        for s, run in enumerate(computed):
            salt = self.stripe.identity, self.stripe.length, index, s * self.blocks
            lib.sp_write_checksums(pin([run]), *salt)
            file.write(run)


def layouts(codec: Codec, manifest: Manifest, stripes: Iterable[int] | None) -> Iterator[Layout]:
    """The layouts of the stripes of these numbers, by default of all."""
    count = len(manifest.identities)
    numbers = range(count) if stripes is None else checked_indices(stripes, count, "stripe")
    for number in numbers:  # An error later on would end the iterator, as if all were done.
        manifest.stripe(number)
    return (Layout(codec, manifest, number) for number in numbers)
