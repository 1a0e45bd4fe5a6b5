from pathlib import Path

PANEL = "offer,t1,t2\n" + "no,ad,buy\n" * 4 + "no,ad,quit\n" * 16 + "yes,ad,buy\n" * 15 + "yes,ad,quit\n" * 5


def test_contrast(run):
    flags = "contrast", "p.csv", "--columns", "t1:t2", "--by", "offer"
    said = run(*flags, "--outcome", "buy", "--plot", "gap.png", files={"p.csv": PANEL})
    assert next(line for line in said.lines if "observed" in line).split()[-2:] == ["20.0", "75.0"]
    assert Path("gap.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in run(*flags, "--plot", "gap.txt", code=1).err
