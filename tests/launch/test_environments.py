import os

import pytest
from support import mxnet_python, run, succeeded

from scalestudy.core.errors import StudyError
from scalestudy.launch import environments


@pytest.mark.slow
def test_mxnet_loads_on_a_machine_without_a_compiler_s_libraries(monkeypatch):
    monkeypatch.setattr(environments, "system_has", lambda library: False)
    interpreter = mxnet_python()
    code = "import mxnet; assert mxnet.nd.ones(3).sum() == 3; print(open('/proc/self/maps').read())"
    loaded = succeeded(run([interpreter.python, "-c", code], env=os.environ | interpreter.variables())).split()
    for library in ("libgomp", "libquadmath"):
        assert {"site-packages" in path for path in loaded if library in path} == {True}


def test_a_site_s_python_that_is_not_there_names_its_key():
    with pytest.raises(StudyError, match=r"engines\.mxnet\.python: /no/python is not a program"):
        environments.site_interpreter("mxnet", "/no/python")
