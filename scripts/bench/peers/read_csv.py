"""Usage: read_csv.py FOLDER. Prints the seconds that pandas takes to read the table of files.lua."""
import os
import sys
import timeit

import pandas

print(min(timeit.repeat(lambda: pandas.read_csv(os.path.join(sys.argv[1], "table.csv")), number=1, repeat=3)))
