import pytest

from vitscope import VitscopeError
from vitscope.catalog.classes import known_labels, named_labels
from vitscope.data.class_names import read_class_names


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txt", "cat\nsea lion\nécrou\n"),
        (".txt", "\r\n cat \r\n\r\nsea lion\r\nécrou"),
        (".txt", "# my classes\ncat\nsea lion\nécrou"),
        (".txt", "cat, sea lion, écrou"),
        (".txt", "0 cat\n1 sea lion\n2 écrou"),
        (".txt", "1. cat\n2. sea lion\n3. écrou"),
        (".txt", "2: écrou\n0: cat\n1: sea lion"),
        (".txt", "cat 0\nsea lion 1\nécrou 2"),
        (".txt", "{0: 'cat',\n 1: 'sea lion',\n 2: 'écrou'}"),
        (".csv", 'Class\n"cat"\n"sea lion"\nécrou'),
        (".csv", "index,name\n0,cat\n1,sea lion\n2,écrou"),
        (".csv", "My classes;;\n;;\nID;Group;Name\n1;b;sea lion\n0;a;cat\n2;c;écrou\n"),
        (".csv", "label,name\n0,cat\n1,sea lion\n2,écrou"),
        (".csv", "name,photos\ncat,40\nsea lion,12\nécrou,7"),
        (".csv", 'id,name\n0,cat\n1,"sea\nlion"\n2,écrou'),
        (".txt", "cat\nsea\xa0lion\nécrou"),
        (".tsv", "cat\t0\nsea lion\t1\nécrou\t2"),
        (".json", '["cat", "sea lion", "écrou"]'),
        (".json", '{"écrou": 2, "cat": 0, "sea lion": 1}'),
        (".json", '{"id2label": {"0": "cat", "1": "sea lion", "2": "écrou"}}'),
        (".json", '{"0": ["n1", "cat"], "1": ["n2", "sea lion"], "2": ["n3", "écrou"]}'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_usual_form_gives_the_same_names(tmp_path, suffix, text, encoding):
    (tmp_path / f"classes{suffix}").write_bytes(text.encode(encoding))
    assert read_class_names(tmp_path / f"classes{suffix}", 3) == ["cat", "sea lion", "écrou"]


@pytest.mark.parametrize(
    "names",
    [
        ["2", "0", "1"],
        ["Runo 👨\u200d🔬 ✅", "écrou", "猫"],
        ["tench, Tinca tinca", "cock", "hen, chicken"],
        ["label", "box", "lid"],
        ["grade 1", "grade 0", "grade 2"],
    ],
)
def test_names_that_look_like_a_table_stay_whole(tmp_path, names):
    (tmp_path / "classes.txt").write_text("\n".join(names), encoding="utf-8")
    assert read_class_names(tmp_path / "classes.txt", 3) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Parts\na\nb\nc", "4 class names .from 'Parts' to 'c'., but the model has 3"),
        ('{"a": 0, "b": 0}', "expected a list"),
        ("id,name\n0,a\n1,b\n3,c", "indices"),
        ("id,name\n0,\n1,\n2,", "class 0 has no name"),
        ('{"0": "a", "1": null, "2": "c"}', "expected a list"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(VitscopeError, match=f"classes.txt: .*{message}"):
        read_class_names(tmp_path / "classes.txt", 3)


def test_wordnet_ids_get_their_names():
    assert [label.name for label in named_labels(["n02123045", "other"])] == ["tabby", "other"]
    assert named_labels([label.name.upper() for label in known_labels("imagenet")]) == known_labels("imagenet")
