"""Starts KFP's executor on arguments that are too long for a command line.

Usage: python3 -c THIS_TEXT ARGUMENTS_FILE, where the file holds the executor's module name and
then its arguments, as a JSON list.
"""

import json
import os
import runpy
import sys

with open(sys.argv[1], encoding="utf-8") as arguments_file:
    module, *sys.argv[1:] = json.load(arguments_file)
if module == "kfp.dsl.executor_main":
    os.environ["_KFP_RUNTIME"] = "true"
runpy.run_module(module, run_name="__main__", alter_sys=True)
