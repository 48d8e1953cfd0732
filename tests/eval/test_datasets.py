import pytest

from nearpix.eval import datasets
from nearpix.retrieval import NearpixError


def layout(root, *files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def read(root):
    data = datasets.load(root)
    return {
        path.name: data.classes[label] for path, label in zip(data.paths, data.labels, strict=True)
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["image.orig/5.jpg", "image.orig/420.jpg"], {"5.jpg": "people", "420.jpg": "dinosaurs"}),
        (
            ["c/101/ant/a.jpg", "c/101/bee/b.jpg", "c/101/BACKGROUND_Google/x.jpg", "cover.png"],
            {"a.jpg": "ant", "b.jpg": "bee"},
        ),
        (
            ["001.ak47/a.jpg", "056.dog/greg/b.jpg", "257.clutter/x.jpg"],
            {"a.jpg": "001.ak47", "b.jpg": "056.dog"},
        ),
        (
            ["train/cat/1.jpg", "test/cat/2.jpg", "test/dog/3.jpg"],
            {"1.jpg": "cat", "2.jpg": "cat", "3.jpg": "dog"},
        ),
    ],
    ids=["simplicity", "caltech-101", "caltech-256", "splits"],
)
def test_layouts(tmp_path, files, expected):
    layout(tmp_path, *files)
    assert read(tmp_path) == expected


@pytest.mark.parametrize(
    "files",
    [
        ["a.jpg", "b.jpg"],
        ["001.jpg", "150.jpg"],
        ["cats/a.jpg", "cats/b.jpg"],
        ["1.jpg", "2.jpg"],
        ["a.txt"],
        ["train/a.jpg", "test/b.jpg"],
    ],
    ids=str,
)
def test_unlabelled_or_one_class(tmp_path, files):
    layout(tmp_path, *files)
    with pytest.raises(NearpixError, match=r"no labels|two classes|no images"):
        datasets.load(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.jpg,café\nb.jpg,café\nc d.jpg,dog\n",
        "\ufeffFile;Label\r\na.jpg;café\r\nb.jpg;café\r\nc d.jpg;dog",
        "sep=;\na.jpg;café\nb.jpg;café\nc d.jpg;dog",
        "My labels,,\n,,\nClass,Notes,Image\ncafé,x,a.jpg\n,,\n"
        " CAFE\u0301 ,y,B.JPG\ndog,,c\u00a0d.jpg\n",
        'café\timages\\a.jpg\n"café"\t./images/b.jpg\ndog\tC:\\data\\images\\c d.jpg\n',
        ",id,label\n0,a,café\n1,b,café\0\n1,b,café\n2,c d,dog\n",
    ],
    ids=["clean", "excel", "no header", "typed", "paths", "pandas"],
)
def test_csv_as_people_save_it(tmp_path, text):
    layout(tmp_path, "images/a.jpg", "images/b.jpg", "images/c d.jpg", "images/unlisted.jpg")
    (tmp_path / "mine.csv").write_bytes(text.encode())
    assert (
        read(tmp_path)
        == read(tmp_path / "mine.csv")
        == {"a.jpg": "café", "b.jpg": "café", "c d.jpg": "dog"}
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"typo.jpg,x\na.jpg,x\nb.jpg,y", "line 1: no image is called 'typo.jpg'"),
        (b"a.jpg,x\nb.jpg,y\ntwin.jpg,y", "line 3: 2 images are called"),
        (b"a.jpg,x\nb.jpg,", "line 2: b.jpg has no label"),
        (b"a.jpg,x\nb.jpg,y\na.jpg,y", "line 3: a.jpg was already labelled"),
        (b"file,one,two\na.jpg,x,p\nb.jpg,y,q", "which column"),
        (b"file,label\na.jpg,big, red\nb.jpg,y", "line 2: there are more cells"),
        (b'file,label\na.jpg,"x\nb.jpg,y\nc.jpg,y', "line 4: .* quot"),
        (b"file,label\na.jpg,\nb.jpg,", "gives no labels"),
        (b"file,cat,dog\na.jpg,1,0\nb.jpg,,1e0\nc.jpg,n/a,1", "line 4: expected 1 or 0"),
        (b"", "needs a column"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(tmp_path, data, message):
    layout(tmp_path, "a.jpg", "b.jpg", "c.jpg", "p/twin.jpg", "q/twin.jpg")
    (tmp_path / "labels.csv").write_bytes(data)
    with pytest.raises(NearpixError, match=message):
        datasets.load(tmp_path)


def test_a_sample_follows_its_seed(classes):
    data = datasets.load(classes)
    assert data.sample(2, 1).paths == data.sample(2, 1).paths != data.sample(2, 2).paths
    assert [len(members) for members in data.sample(2, 1).members()] == [2] * 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_way_that_excel_saves_text(tmp_path, encoding, line_end):
    layout(tmp_path, "é.jpg", "b.jpg")
    text = line_end.join(["file\tlabel", "é.jpg\t«œuf»", "b.jpg\tÄrger €"])
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path) == {"é.jpg": "«œuf»", "b.jpg": "Ärger €"}


def test_a_column_gives_the_splits(tmp_path):
    layout(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    (tmp_path / "a.csv").write_text("id,split,kind\na,Train,x\nb,testing,y\nc,,x")
    assert datasets.load(tmp_path).splits == ["train", "test", ""]
    assert read(tmp_path) == {"a.jpg": "x", "b.jpg": "y", "c.jpg": "x"}


def test_an_empty_list_is_no_cause_for_a_warning(tmp_path, caplog):
    layout(tmp_path, "a.jpg", "b.jpg", "q_ok.txt", "q_junk.txt")
    (tmp_path / "q_query.txt").write_text("a 0 0 9 9")
    (tmp_path / "q_good.txt").write_text("b")
    assert datasets.load(tmp_path).topics[0].right.tolist() == [1]
    assert caplog.records == []


def test_a_class_called_train_stays_in_its_split(tmp_path):
    layout(tmp_path, "test/bus/a.jpg", "test/train/b.jpg", "train/bus/c.jpg", "train/train/d.jpg")
    assert datasets.load(tmp_path).splits == ["test", "test", "train", "train"]
    assert list(read(tmp_path).values()) == ["bus", "train"] * 2
