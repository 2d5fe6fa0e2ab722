"""Every command and change of each lesson works, and each listing is real."""

import pytest

from tests.course.lessons import Reader, excerpt, page_of, squeezed

OUTPUT = ["kernel", "  a = load x", "  b = add a, 2", "  c = mul b, b", "  store c", "end"]


@pytest.mark.slow
@pytest.mark.parametrize("number", range(1, 11))
def test_a_lesson_can_be_followed(number, tmp_path):
    page = page_of(number).read_text()
    assert f"$ python check.py {number}  # fails" in page
    assert squeezed(Reader(tmp_path).follow(page)) == squeezed(page), (
        f"to renew the listings: python -m tests.course.lessons {number}"
    )


@pytest.mark.parametrize(
    ("quoted", "renewed"),
    [
        ([], []),
        (OUTPUT, OUTPUT),
        (["kernel", "...", "store  c", "..."], ["kernel", "...", "  store c", "..."]),
        (["...", "b = add a, 1", "store c", "..."], ["...", *OUTPUT[2:5], "..."]),
        (["a = load x", "..."], [*OUTPUT[:2], "..."]),
        (["...", "store c"], ["...", *OUTPUT[4:]]),
    ],
)
def test_an_excerpt_follows_the_output(quoted, renewed):
    assert excerpt(quoted, OUTPUT) == renewed
