"""Running code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import gpured as gr

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import gpured as gr

def failure(kind, call, *args, **keywords):
    try:
        call(*args, **keywords)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")
"""


def python(*arguments, **variables):
    """Runs a fresh interpreter, which must end well and write no errors. Returns its output."""
    environment = os.environ | {"PYTHONPATH": str(Path(gr.__file__).parents[1])} | variables
    environment.pop("GPURED_DEVICE", None)
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def script(code, **variables):
    return python("-c", PRELUDE + textwrap.dedent(code), **variables)
