# Fits spatial_model.cpp, and scores the held-out runs by draws from its Laplace approximation.
# Argument: the directory with that file and the CSV inputs.
suppressPackageStartupMessages({
  library(Matrix)
  library(TMB)
})
N_DRAWS <- 800
setwd(commandArgs(trailingOnly = TRUE)[1])
invisible(compile("spatial_model.cpp", framework = "TMBad", openmp = FALSE)) # unless up to date
dyn.load(dynlib("spatial_model"))
set.seed(1)

runs <- read.csv("runs.csv")
laplacian <- as(readMM("laplacian.mtx"), "generalMatrix")
interpolation <- as(readMM("interpolation.mtx"), "CsparseMatrix")
covariates <- cbind(1, runs$t, runs$is_first_year)
indicators <- lapply(runs[c("year", "cell", "cell_year", "route", "pair")], \(id) t(fac2sparse(id)))
memberships <- do.call(cbind, indicators)
grouping <- rep(seq_along(indicators), sapply(indicators, ncol))
is_training <- runs$is_held_out == 0

started <- proc.time()
model <- MakeADFun(
  data = list(
    count = runs$count[is_training], t = runs$t[is_training],
    covariates = covariates[is_training, ], interpolation = interpolation[is_training, ],
    memberships = memberships[is_training, ], grouping = grouping - 1L,
    laplacian = laplacian, eigenvalues = scan("eigenvalues.txt", quiet = TRUE)
  ),
  parameters = list(
    coefficients = c(log(mean(runs$count[is_training])) - 1, 0, 0),
    level = numeric(nrow(laplacian)), slope = numeric(nrow(laplacian)),
    intercepts = numeric(ncol(memberships)),
    log_field_sd = log(c(1.5, 0.04)), log_kappa = c(-1, -1.5),
    log_sd = log(c(0.07, 0.4, 0.15, 1, 0.5)), log_dispersion = c(-1, -2.5)
  ),
  random = c("coefficients", "level", "slope", "intercepts"), DLL = "spatial_model", silent = TRUE
)
optimum <- nlminb(model$par, model$fn, model$gr, lower = -8, control = list(rel.tol = 1e-7))

mode <- model$env$last.par.best
factor <- Cholesky(model$env$spHess(mode, random = TRUE), LDL = FALSE)
noise <- matrix(rnorm(length(model$env$random) * N_DRAWS), ncol = N_DRAWS)
draws <- as.matrix(solve(factor, solve(factor, noise, system = "Lt"), system = "Pt"))
draws <- split.data.frame(draws + mode[model$env$random], names(mode)[model$env$random])
estimates <- split(exp(optimum$par), names(optimum$par))
held_out <- runs[!is_training, ]
rate <- exp(as.matrix(
  covariates[!is_training, ] %*% draws$coefficients +
    memberships[!is_training, ] %*% (estimates$log_sd[grouping] * draws$intercepts) +
    estimates$log_field_sd[1] * interpolation[!is_training, ] %*% draws$level +
    estimates$log_field_sd[2] * held_out$t * interpolation[!is_training, ] %*% draws$slope
))
size <- rate / (estimates$log_dispersion[1] + estimates$log_dispersion[2] * rate)
probability <- matrix(dnbinom(held_out$count, size = size, mu = rate), nrow(rate))
write.csv(
  data.frame(
    log_predictive_density = log(rowMeans(probability)), converged = optimum$convergence == 0,
    seconds = (proc.time() - started)[["elapsed"]]
  ),
  "scores.csv",
  row.names = FALSE
)
