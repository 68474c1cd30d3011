import shlex

import pytest

from tests.support.tree import TOP


@pytest.mark.parametrize(
    ("line", "offered"),
    [("weir sw", "switch"), ("weir bench allr", "allreduce"), ("weir run -n 4 --los", "--loss")],
)
def test_bash_completes(run, line, offered):
    script = f"""
        source {shlex.quote(str(TOP))}/conf/completion.bash
        COMP_WORDS=({line})
        COMP_CWORD={line.count(" ")}
        _weir weir
        echo "${{COMPREPLY[@]}}"
    """
    assert offered in run("bash", "-c", script).stdout.split()
