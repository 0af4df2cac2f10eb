import ast
import subprocess
import sys

import fuzz


def test_spoiled_arguments_give_an_error_or_the_right_result():
    tally = ast.literal_eval(
        subprocess.check_output([sys.executable, fuzz.__file__, "15000"], text=True)
    )
    assert tally["refused"] > 5000 and tally["checked"] > 500
