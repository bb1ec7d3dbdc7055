"""Turns raw records into training samples. It is handed its input and knows no network.

`parsing` reads a config, and `input.units` cuts the files into units of work. The `engine` takes
one unit through `input`, `hooks`, `text`, `samples` and `output`, and `report` judges the sum of
the `results`. `runner` leads all this on one machine, and `service.preparing` on Lambda.
"""
