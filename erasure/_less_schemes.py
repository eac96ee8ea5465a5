"""The LESS codes: for each k and m, the sub-blocks in a fragment and the generator.

tests/erasure/find_less_generators.py found them. Stored fragments depend on each: never change one.
"""

_RUNS = (  # m, the least and the most k, sub-blocks, generator
    (2, 1, 18, 2, 2),
    (3, 1, 4, 3, 2),
    (3, 5, 17, 3, 128),
    (4, 1, 7, 4, 2),
    (4, 8, 12, 4, 128),
    (4, 13, 13, 3, 2),
    (4, 14, 16, 2, 6),
)
LESS_SCHEMES = {
    (k, m): (sub_blocks, generator)
    for m, least, most, sub_blocks, generator in _RUNS
    for k in range(least, most + 1)
}
