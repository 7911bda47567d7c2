# The fits of kinds/ by R's packages. Usage: Rscript kinds.R PEER LIBRARY FOLDER KIND RUNS
# Prints the seconds, the optimum, and the sum of the standard errors.
# Each peer is a list by kind of functions that load the data, and return the fit to be timed.
given <- as.list(setNames(commandArgs(TRUE), c("peer", "library", "folder", "kind", "runs")))

exported <- function(name) {
  path <- file.path(given$folder, name)
  readBin(path, "double", file.size(path) / 8)
}

# `errors` carries the covariance of the searched parameters over to the scale on which nadir reports them.
tmb <- function(data, start, errors, random = NULL) {
  loadNamespace("TMB")
  dll <- dyn.load(given$library)[["name"]]
  function() {
    model <- TMB::MakeADFun(c(name = given$kind, data), start, random = random, DLL = dll, silent = TRUE)
    best <- nlminb(model$par, model$fn, model$gr)
    report <- TMB::sdreport(model, getReportCovariance = FALSE)
    c(-best$objective, sum(errors(best$par, report$cov.fixed), sqrt(as.numeric(report$diag.cov.random))))
  }
}

by_slopes <- function(slopes) function(p, V) slopes(p) * sqrt(diag(V))

hmm_errors <- function(p, V) {
  moves <- sapply(1:3, function(j) {
    at <- c(6, 9) + j
    share <- proportions(exp(c(p[at], 0)))
    J <- (diag(share) - tcrossprod(share))[, 1:2]
    sqrt(diag(J %*% V[at, at] %*% t(J)))
  })
  c(c(1, 1, 1, exp(p[4:6])) * sqrt(diag(V)[1:6]), moves)
}

TMB <- list(
  garch = function() {
    r <- exported("r")
    start <- list(mu = 0, log_omega = log(0.1), logit_alpha = qlogis(0.05), logit_beta = qlogis(0.8))
    tmb(list(r = r, first = var(r)), start, by_slopes(function(p) c(1, exp(p[2]), dlogis(p[3:4]))))
  },
  kalman = function() tmb(list(y = exported("y")), list(log_sd = log(c(0.5, 0.5, 0.1))), by_slopes(exp)),
  hmm = function() {
    move <- 0.1 + diag(0.7, 3)
    start <- list(mean = c(-1, 0.5, 2), log_sd = c(0, 0, 0), log_odds = log(move[, 1:2] / move[, 3]))
    tmb(list(y = exported("y")), start, hmm_errors)
  },
  huber = function() {
    data <- list(y = exported("y"), X = matrix(exported("X"), ncol = 4))
    tmb(data, list(beta = rep(0, 5), log_scale = 0), by_slopes(function(p) c(rep(1, 5), exp(p[6]))))
  },
  crossed = function() {
    data <- list(y = exported("y"), X = matrix(exported("X"), ncol = 3))
    data[c("subject", "item")] <- list(exported("subject") - 1, exported("item") - 1)
    start <- list(beta = rep(0, 3), log_sd = c(0, 0), u = rep(0, 1000), v = rep(0, 200))
    tmb(data, start, by_slopes(function(p) c(1, 1, 1, exp(p[4:5]))), random = c("u", "v"))
  },
  volatility = function() {
    r <- exported("r")
    start <- list(mu = 0, logit_phi = qlogis(0.9), log_sd = log(0.5), h = 0 * r)
    tmb(list(r = r), start, by_slopes(function(p) c(1, dlogis(p[2]), exp(p[3]))), random = "h")
  }
)

glm.fit <- list(wide_logistic = function() {
  y <- exported("y")
  X <- matrix(exported("X"), length(y))
  function() {
    fit <- stats::glm.fit(X, y, family = binomial())
    c(-fit$deviance / 2, sum(sqrt(diag(chol2inv(fit$R)))))
  }
})

minpack.lm <- list(curves = function() {
  loadNamespace("minpack.lm")
  x <- exported("log_dose")
  curves <- matrix(exported("y"), length(x))
  residuals <- function(p, y) p[1] + (p[2] - p[1]) / (1 + exp(p[4] * (p[3] - x))) - y
  fit_curve <- function(y) {
    fit <- minpack.lm::nls.lm(c(min(y), max(y), 0, 1), fn = residuals, y = y)
    variance <- fit$deviance / (length(y) - length(fit$par))
    c(fit$deviance, sum(sqrt(variance * diag(chol2inv(chol(fit$hessian))))))
  }
  function() rowSums(apply(curves, 2, fit_curve))
})

# lsoda on rates in C, under Levenberg-Marquardt by differences on the parameters' logarithms.
ode_fits <- function(start, solve) {
  loadNamespace("deSolve")
  dll <- dyn.load(given$library)[["name"]]
  times <- exported("times")
  sd <- rep(exported("sd"), each = length(times))
  series <- matrix(exported("y"), length(sd))
  lsoda <- function(y0, rates, atol) {
    deSolve::lsoda(y0, c(0, times), given$kind, rates, rtol = 1e-8, atol = atol, dllname = dll, initfunc = "set_constants")
  }
  fit_series <- function(y) {
    residuals <- function(p) (as.vector(solve(exp(p), lsoda)[-1, -1]) - y) / sd
    fit <- minpack.lm::nls.lm(log(start), fn = residuals, control = list(epsfcn = 1e-10))
    variance <- fit$deviance / (length(y) - length(start))
    c(fit$deviance, sum(exp(fit$par) * sqrt(variance * diag(chol2inv(chol(fit$hessian))))))
  }
  function() rowSums(apply(series, 2, fit_series))
}

deSolve <- list(
  predators = function() ode_fits(c(0.6, 0.025, 0.02, 0.7, 30, 5), function(p, lsoda) lsoda(p[5:6], p[1:4], 1e-8)),
  kinetics = function() {
    ode_fits(c(0.1, 1e7, 3e3), function(p, lsoda) lsoda(c(1, 0, 0), c(p, 0), c(1e-10, 1e-14, 1e-10)))
  }
)

fit <- get(given$peer)[[given$kind]]()
seconds <- Inf
for (run in seq_len(given$runs)) {
  gc()
  began <- Sys.time()
  answer <- fit()
  seconds <- min(seconds, as.numeric(Sys.time() - began, units = "secs"))
}
cat(sprintf("%.15g", c(seconds, answer)), "\n")
