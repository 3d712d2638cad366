import pytest

from trio_agent.actors.text.cleanup import SpeechCleaner
from trio_agent.actors.text.sentences import SentenceSplitter


def clean(*pieces):
    cleaner = SpeechCleaner()
    return [cleaner.clean(piece) for piece in pieces]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("**Bold**, *it*, __b__, _i_, ~~no~~ and `code`.", "Bold, it, b, i, and code."),
        ("## Title\n> - [x] done\n* two\n---\n1. three", "Title done two 1. three"),
        ("See [the page](https://a.org/x_(y)) or ![a cat](c.png).", "See the page or a cat."),
        ("请看[文档](https://a.org)。", "请看文档。"),
        ("| a | b |\n|---|:-:|\n| 1 | 2 |", "a, b 1, 2"),
        ("Hi 👋🏽 all👨‍👩‍👧now ❤️ 🇫🇷 1️⃣", "Hi all now 1"),
        ("<https://a.org><br><b>x</b> \\$5", "https://a.org x $5"),
        (" 🎉! ", ""),
        ("\n```python\n", ""),
    ],
)
def test_marks_are_not_spoken(text, spoken):
    assert clean(text) == [spoken]


@pytest.mark.parametrize(
    "text",
    [
        "my_var_name",
        "2 * 3 and 2*3",
        "C# is #1",
        "-5 °C",
        "a[0] (b)",
        "x > 2 | y",
        "क्\u200dष",
        "~5",
    ],
)
def test_meant_marks_survive(text):
    assert clean(text) == [text]


def test_marks_that_span_pieces():
    assert clean("**One.", " Two.**") == ["One.", "Two."]
    assert clean("[One.", " Two]", "(http://a.", "org) end") == ["One.", "Two", "", "end"]
    assert clean("Run:", "\n```sh", "\nls", "\n```", "\nOk") == ["Run:", "", "ls", "", "Ok"]


def test_a_dash_is_a_bullet_only_at_the_start_of_a_line():
    assert clean("Five,", " - 2 is 3.", "\n- Next") == ["Five,", "- 2 is 3.", "Next"]


def test_an_unclosed_link_loses_only_its_line():
    assert clean("[a](http://x", "\nNext line") == ["a", "Next line"]


def test_a_whole_reply_through_the_splitter():
    splitter = SentenceSplitter()
    reply = "# Plan 🎉\n\n1. **Call Dr. Lee.** Then [read this. Now](http://a.org).\n- _Rest_"
    spoken = clean(*splitter.push(reply), *splitter.finish())
    assert spoken == ["Plan", "1. Call Dr. Lee.", "Then read this. Now.", "Rest"]
