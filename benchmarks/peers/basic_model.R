# Fits the basic BBS model by glmmTMB's Laplace approximation. Arguments: a CSV of runs, and threads.
suppressPackageStartupMessages(library(glmmTMB))
arguments <- commandArgs(trailingOnly = TRUE)
runs <- read.csv(arguments[1])
seconds <- system.time(
  model <- glmmTMB(
    count ~ t + is_first_year + (1 | bcr) + (0 + t | bcr) + (1 | cell) + (0 + t | cell) +
      (1 | cell_year) + (1 | pair),
    data = runs, family = nbinom2, ziformula = ~1,
    control = glmmTMBControl(parallel = as.integer(arguments[2]))
  )
)[["elapsed"]]
cat(seconds, as.integer(model$sdr$pdHess), sqrt(VarCorr(model)$cond$pair[1]), "\n")
