import io

import pandas as pd
import pytest

from scalestudy.cli.main import main


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(text, encoding="utf-8", name="table.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def predicted(saved, capsys):
    def predict(text, *flags):
        status, printed = main(["predict", str(saved(text)), *flags]), capsys.readouterr()
        return printed.err if status else pd.read_csv(io.StringIO(printed.out), converters={"note": str})

    return predict
