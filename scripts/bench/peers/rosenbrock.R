# Usage: Rscript rosenbrock.R SOLVES. Prints the seconds of one solve by optim's BFGS with a gradient.
solves <- as.integer(commandArgs(TRUE)[1])
f <- function(p) 100 * (p[2] - p[1]^2)^2 + (1 - p[1])^2
g <- function(p) c(-400 * p[1] * (p[2] - p[1]^2) - 2 * (1 - p[1]), 200 * (p[2] - p[1]^2))
time <- function() system.time(for (k in seq_len(solves)) optim(c(-1.2, 1), f, g, method = "BFGS"))[["elapsed"]]
cat(min(replicate(5, time())) / solves, "\n")
