"""The fit of text.lua by scikit-learn. Usage: sklearn_fit.py FOLDER FEATURES TIMES. Prints the seconds and the value."""
import os
import sys
import time

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

y = np.fromfile(os.path.join(sys.argv[1], "y"))
columns = np.fromfile(os.path.join(sys.argv[1], "columns")).astype(np.int32) - 1
first = np.arange(0, len(columns) + 1, len(columns) // len(y))
X = csr_matrix((np.ones(len(columns)), columns, first), shape=(len(y), int(sys.argv[2])))
X.sum_duplicates()

times = []
for _ in range(int(sys.argv[3])):
    began = time.perf_counter()
    w = LogisticRegression(C=1, fit_intercept=False, tol=1e-6, max_iter=10000).fit(X, y).coef_[0]
    times.append(time.perf_counter() - began)
score = X @ w
print(min(times), np.sum(y * score - np.logaddexp(0, score)) - 0.5 * w @ w)
