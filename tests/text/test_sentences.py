import math
import random

import pytest

from trio_agent.actors.text.sentences import SentenceSplitter


def split(*tokens):
    splitter = SentenceSplitter()
    return [piece for token in tokens for piece in splitter.push(token)] + splitter.finish()


# A bar marks each cut.
CASES = [
    "Sure,| I can help, of course.| What do you need?| Tell me!",
    "It costs $3.50 or 1,000 yen.| That is 3.| Fine.",
    "Dr. Smith met Mrs. J. K. Rowling in the U.S. Senate.| So did I.| Good.",
    "Come at 10:30 a.m. on Monday or at 5 p.m.| We close at 6 P.M.| Bye.",
    "See https://example.com/a.b?c=1,2 or a.b@example.org.| Thanks.",
    "Steps:|\n1. Mix it.|\n2. Bake it|\n\n10. Eat.",
    "Okay.| Do this: 1. Mix it.| 2. Bake it.",
    "No.| Take No. 5 instead.",
    'He said "Stop."| Then (he left.)| **Really!**| Yes.',
    "Well... maybe.| Fruit (e.g. Apples) etc. is good.",
    "On July 4, 1976,| it rained.",
    "你好，|今天很好，对吧。|「是的！」|价格是３．５元？|好!|走",
    "नमस्ते।| आप कैसे हैं?",
    "  ...  Hello.| ",
]


@pytest.mark.parametrize("case", CASES)
def test_cuts(case):
    assert split(case.replace("|", "")) == case.split("|")


def test_any_split_into_tokens_gives_the_same_pieces():
    rng = random.Random(1)
    atoms = [*" ".join(CASES).split(" "), *'.,!?。\n"*1', "x" * 170, "word " * 70]
    for _ in range(400):
        text = "".join(rng.choice(atoms) + rng.choice(["", " "]) for _ in range(rng.randrange(30)))
        cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randrange(60)))
        tokens = [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
        pieces = split(*tokens)
        assert pieces == split(text)
        assert "".join(pieces) == text
        assert all(0 < len(piece) <= 300 for piece in pieces)


def test_a_sentence_goes_out_with_the_space_after_it():
    splitter = SentenceSplitter()
    assert splitter.push("Hello there.") == []
    assert splitter.push(" ") == ["Hello there."]


@pytest.mark.parametrize("text", ["Hello.", 'Is it "so?"', "好。", "No.", "It is 3!"])
def test_a_finished_sentence_can_be_released(text):
    splitter = SentenceSplitter()
    splitter.push(text)
    assert splitter.looks_finished
    assert splitter.release() == [text]
    assert not splitter.looks_finished
    assert splitter.finish() == []


@pytest.mark.parametrize("text", ["", "It is 3.", "Ask Dr.", "At 5 p.", "Go to www.", "Hi", "..."])
def test_what_may_go_on_does_not_look_finished(text):
    splitter = SentenceSplitter()
    splitter.push(text)
    assert not splitter.looks_finished


def test_each_segment_has_an_early_clause():
    splitter = SentenceSplitter()
    for _ in range(2):
        assert splitter.push("Yes, one, two") == ["Yes,"]
        assert splitter.finish() == [" one, two"]


@pytest.mark.parametrize("unit", ["word ", "x", " ", ".", "字", "\n", "A. "])
def test_text_without_stops_is_not_held_for_ever(unit):
    splitter = SentenceSplitter()
    splitter.push(unit * 2000)
    assert len("".join(splitter.finish())) <= 300


def test_a_long_run_is_cut_between_words():
    assert {word for piece in split("seventy " * 200) for word in piece.split()} == {"seventy"}


@pytest.mark.parametrize(
    ("language", "case"),
    [
        ("de", "Ihr Termin ist der 3. Oktober im 21. Jahr.| Es war 2020.| Gut."),
        ("cs-CZ", "Přijďte 3. října.| Ano."),
        (None, "Kommen Sie am 3. Oktober.| I am 3.| Yes."),
        ("th", "สวัสดีค่ะ| ร้านของเราเปิดเก้าโมงเช้าทุกวัน ๆ| วันนี้ มีโต๊ะ 2 ตัว"),
        ("am", "ሰላም ነው።| እንዴት ነህ፧|ደህና"),
        ("km", "សួស្តី។| អរគុណ"),
        ("es", "Es el Sr. García.| Sí."),
        ("hy", "Բարեւ։| Լավ"),
    ],
)
def test_cuts_in_other_languages(language, case):
    splitter = SentenceSplitter()
    splitter.language = language
    assert splitter.push(case.replace("|", "")) + splitter.finish() == case.split("|")


@pytest.mark.parametrize(
    ("wait", "texts"),
    [
        (0.15, ["Let me look up that order.", "Come to Paris.", "Talk to him. ", "ሰላም ነው።"]),
        (0.6, ["Order 4521.", "At 5 p.m.", "Write to first.", "My email: j.", "On a.org.", "ได้ค่ะ"]),
        (math.inf, ["Ask Dr.", "Go to www.", "Hi", "It is ~~ten.", "<spell>A."]),
    ],
)
def test_how_long_held_text_waits_for_the_next_token(wait, texts):
    for text in texts:
        splitter = SentenceSplitter()
        splitter._held = text
        assert splitter.longest_wait == wait, text
