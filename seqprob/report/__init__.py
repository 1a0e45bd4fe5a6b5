"""The report. A file for each topic has its section, its figures and the tables behind them.

The topics are `data`, `drivers`, `learned`, `ranking`, `checks`, `samples`, `fits` and `differences`.
`outline` puts them in order, and `folder` writes the files.
"""
