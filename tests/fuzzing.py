"""A small seeded mutator for testing parsers.

STRIPEPLAN_FUZZ_INPUTS sets how many inputs each test tries, and STRIPEPLAN_FUZZ_SEED which ones.
"""

import os
import random
import re

from placement.topology import InputError

INPUTS = int(os.environ.get("STRIPEPLAN_FUZZ_INPUTS", "500"))
SEED = os.environ.get("STRIPEPLAN_FUZZ_SEED", "0")

TOKEN = re.compile(r'"[^"\n]*"|[\w.+-]+|\s+|.', re.DOTALL)
VALUES = [
    *["0", "1", "-1", "2", "0.5", "1,5", "1e400", "1e-400", "NaN", "Infinity", "-0", "²", "٣"],
    *["null", "true", "~", '""', '" "', '"x"', '"0"', "[]", "{}", "[[]]", "[null]", '{"": {}}'],
    *[str(2**63), "9" * 400, "9" * 5000, '"\\ud800"', '"\\u0000"', '"\\u001b[2J"', "x" * 300],
]
MARKS = [
    *"\n\r\t ,;:|#\"'\\[]{}-?%@=/\x00\x1b\x85\xa0\u2028\ufeff\ud800ßİ💾",
    *["&a ", "*a", "<<: ", "!!set ", "!%ff ", "\n---\n", "\\U99999999", "[" * 2000],
]


def mutate(text, rng):
    """Return `text` with one small change: to a value, a mark, a line or its length."""
    tokens = TOKEN.findall(text) or [""]
    words = [i for i, token in enumerate(tokens) if token[-1:].isalnum() or token[:1] == '"'] or [0]
    lines = text.splitlines(keepends=True) or [""]
    word, token, line = rng.choice(words), rng.randrange(len(tokens)), rng.randrange(len(lines))
    match rng.randrange(12):
        case 0 | 1 | 2:
            tokens[word] = rng.choice(VALUES)
        case 3 | 4:
            tokens[word] = tokens[rng.choice(words)]
        case 5:
            tokens[word] = tokens[word].swapcase()
        case 6 | 7:
            tokens.insert(token, rng.choice(MARKS))
        case 8:
            del tokens[token : token + rng.choice((1, 1, 2, 5, len(tokens)))]
        case 9:
            tokens = lines[:line] + lines[line + 1 :]
        case _:
            tokens = [*lines[:line], rng.choice(lines), *lines[line:]]
    return "".join(tokens)


def mutants(samples):
    """Yield `INPUTS` texts, each a few changes away from one of the samples."""
    rng = random.Random(SEED)
    for _ in range(INPUTS):
        text = rng.choice(samples)
        for _ in range(rng.choice((1, 1, 1, 2, 2, 4))):
            text = mutate(text, rng)
        yield text


def fuzz(parse, samples, check=lambda result: None, allowed=InputError):
    """Require that `parse` raises only `allowed`, and that what it returns passes `check`."""
    accepted = 0
    for text in mutants(samples):
        try:
            try:
                result = parse(text)
            except allowed:
                continue
            check(result)
        except Exception as error:
            raise AssertionError(f"{error!r:.300} on {text!r}") from error
        accepted += 1
    assert 0 < accepted < INPUTS, "the mutants should be a mix of good and bad input"
