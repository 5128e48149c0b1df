"""Validates and times models on execution providers, for `perfutils bench`.

`harness` takes each `pair` of a model and a provider through its steps. A step runs the `worker` in a child `process`,
and goes into the `journal`, from which the result folder is written.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
