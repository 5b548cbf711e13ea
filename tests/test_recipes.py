"""The tokenizers' rules, on text as people have it."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.text import normal_forms
from smoothgram.text.recipe import Recipe
from smoothgram.text.sources import Block
from smoothgram.text.subword_engines import _unwrapped

LINES = ["he didn't go", 'she said "go"', "the woods are dark .", "he hunted in the woods ."]


def tokens(text, tokenizer="words"):
    return Recipe.of(tokenizer, False, True).apply(Block(text.encode()), "<unk>").decode().split()


def train(lines=LINES, **options):
    return smoothgram.train(lines, 2, "witten-bell", **options)


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_curly_and_straight_quotes_are_one(tokenizer):
    model = train(tokenizer=tokenizer)
    curly, straight = "didn\u2019t \u201cgo\u201d", 'didn\'t "go"'
    assert model.score(curly) == model.score_batch([curly])[0] == model.score(straight)
    first = train(tokenizer=f"{tokenizer}@1")
    assert first.score(curly) < first.score(straight) == model.score(straight)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我爱GPU和2024年。", "我 爱 GPU 和 2024 年 。"),
        ("コーヒーを飲む", "コ ー ヒ ー を 飲 む"),
        ("น้ำดีok ๑๒", "น้ ำ ดี ok ๑๒"),
        ("ລາວ ខ្មែរ", "ລ າ ວ ខ្ មែ រ"),
        ("한국어 문장 हिन्दी", "한국어 문장 हिन्दी"),
    ],
)
def test_scripts_without_spaces_have_a_token_for_each_letter(text, expected):
    assert tokens(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("was <s>20</s> now", "was < s > 20 </ s > now"),
        ("<s>20</s> now", "< s > 20 </ s > now"),
        ("was <s>20</s>", "was < s > 20 </ s >"),
        ("a </s> <s> b", "a </ s > < s > b"),
        (" <s> a <unk> </s>\r", "<s> a <unk> </s>"),
        ("<s>a</s>\nb</s>", "<s> a </s> b </ s >"),
    ],
)
def test_markers_inside_raw_text_are_text(text, expected):
    assert tokens(text) == expected.split()


MARKUP = st.lists(st.sampled_from(["<s>", "</s>", "a", " ", "\t"]), max_size=7).map("".join)


@given(MARKUP, st.sampled_from(["words", "chars"]))
def test_no_marker_stops_training(line, tokenizer):
    model = train([line, "a"], tokenizer=tokenizer)
    assert not any(score.oov for score in model.score_tokens(line))
    assert model.score(line) == model.score_batch([line])[0]


@given(MARKUP)
def test_subwords_find_the_same_markers(line):
    unmarked = [token for token in tokens(line) if token not in ("<s>", "</s>")]
    assert "".join(unmarked) == "".join(_unwrapped(line).split())


def test_prob_applies_the_tokenizer():
    model = train(tokenizer="words", lowercase=True)
    assert model.prob(" Go", ["didn\u2019t"]) == model.prob("go", ["t"]) > model.prob("go")
    assert dict(model.predict(["didn't"])) == dict(model.predict(["t"]))
    with pytest.raises(SmoothgramError, match=r"not one token.*didn ' t"):
        model.prob("didn't", ["he"])
    with pytest.raises(SmoothgramError, match="not one token"):
        train().prob("the woods")
    characters = train(tokenizer="chars")
    assert characters.prob(" ", ["the"]) == characters.prob("\u2581", ["e"])


@pytest.mark.parametrize("name", ["m.sgram", "m.arpa", "m.bin"])
@pytest.mark.parametrize("tokenizer", ["words", "chars", "words@1"])
def test_every_format_keeps_the_revision_and_the_unknown_word(folder, name, tokenizer):
    model = train(tokenizer=tokenizer, unk="[UNK]")
    model.save(name)
    loaded = smoothgram.load(name)
    assert loaded.recipe == model.recipe
    assert loaded.score("he [UNK] go") == approx(model.score("he <unk> go"))


def test_an_unknown_word_that_a_binary_would_lose_is_refused(folder):
    with pytest.raises(SmoothgramError, match="would split '<SPOKEN_NOISE>'"):
        train(tokenizer="words", unk="<SPOKEN_NOISE>").save("m.bin")
    train(tokenizer="words", unk="UNKNOWNWORD").save("m.bin")


def test_another_revision_is_refused(folder, write):
    train(tokenizer="words").save("m.arpa")
    with pytest.raises(SmoothgramError, match="contradict"):
        smoothgram.load("m.arpa", tokenizer="words@1")
    later = write("later.arpa", (folder / "m.arpa").read_text().replace("words@2", "words@3"))
    with pytest.raises(SmoothgramError, match="upgrade"):
        smoothgram.load(later)


def test_bare_arpa_starts_with_data(folder):
    model = train(["a b", "b a"], vocab_size=500)
    model.save("m.arpa", "bare-arpa")
    assert (folder / "m.arpa").read_text().startswith("\\data\\\n")
    bare = smoothgram.load("m.arpa")
    assert bare.score("a c") == model.score("a c")
    assert bare.check().decoders["NeMo NGPU-LM"] == []


@given(
    st.text("a\u1e69\u0301\u0316\u0323\u0344\u0f73\u0f71\u2260\u093e", min_size=1, max_size=4),
    st.text("\u0301\u0316\u0323\u0344\u0f73\u0f71\u2260\u093e", min_size=32, max_size=80),
    st.sampled_from(["NFC", "NFD"]),
)
def test_normal_forms_are_unicodes(start, marks, form):
    text = start + marks + start
    assert normal_forms.in_normal_form(form, text) == unicodedata.normalize(form, text)


def test_a_long_run_of_marks_is_sorted_before_the_library_sees_it(monkeypatch):
    seen, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, text: seen.append(text) or normalize(form, text)
    )
    assert tokens("a" + "\u0301\u0316" * 500) == ["\xe1" + "\u0316" * 500 + "\u0301" * 499]
    assert max(seen, key=len) == "a" + "\u0316" * 500 + "\u0301" * 500


def test_attached_punctuation_is_named_as_the_cause(run, write):
    train().save("m.sgram")
    err = run("eval", "m.sgram", write("raw.txt", "he hunted, in the woods.\n")).err
    assert "known without their punctuation, such as 'hunted,'" in err
    assert "punctuation" not in run("eval", "m.sgram", write("new.txt", "he ran far .\n")).err


def test_ids_written_as_characters_get_no_advice(run, write):
    ids = write("ids.txt", " ".join(chr(number + 100) for number in range(1024)))
    assert "normal" not in run("lmplz", "-o", 2, "--discount_fallback", "--text", ids).err
    run("train", ids, "-o", "m.sgram", "-n", 2)
    assert "normal" not in run("eval", "m.sgram", write("more.txt", "\u212b \u2126\n")).err


def test_numbers_of_any_type(folder):
    train(vocab_size=1e6, min_count=np.int64(1), max_vocab=np.float32(5)).save("m.sgram")
    model = smoothgram.load("m.sgram")
    assert model.score("he") == train(vocab_size=10**6, max_vocab=5).score("he")
    expected = model.generate(seed=1, max_words=3, top_k=2)
    assert model.generate(seed=np.int64(1), max_words=3.0, top_k=np.int8(2)) == expected
    assert len(model.predict("he", 2.0)) == 2
    with pytest.raises(SmoothgramError, match="vocab_size"):
        train(vocab_size=99.5)
    with pytest.raises(SmoothgramError, match="max_words="):
        model.generate(10)
