# Rscript lmtp_side.R WIDE.csv STEPS ESTIMATOR: prints the estimate, its standard error and the seconds taken.
suppressMessages({library(lmtp); library(SuperLearner)})
given <- commandArgs(trailingOnly = TRUE)
wide <- read.csv(given[1])
steps <- seq_len(as.integer(given[2]))
actions <- paste0("A_", steps)
losses <- if ("C_1" %in% names(wide)) paste0("C_", steps)
shifted <- wide
shifted[actions] <- wide[paste0("D_", steps)]
shifted[losses] <- 1
SL.forest <- function(...) SL.ranger(..., num.trees = 100, min.node.size = 20)
learners <- c("SL.glm", "SL.earth", "SL.forest")
set.seed(1)
seconds <- system.time(fit <- suppressWarnings(get(paste0("lmtp_", given[3]))(
  wide, actions, "Y", time_vary = lapply(steps, function(t) grep(paste0("^L_", t, "_"), names(wide), value = TRUE)),
  cens = losses, shifted = shifted, mtp = any(wide$mixed == 1),
  outcome_type = if (all(wide$Y %in% c(0, 1, NA))) "binomial" else "continuous",
  learners_outcome = learners, learners_trt = learners, folds = 4,
  control = lmtp_control(.learners_outcome_folds = 3, .learners_trt_folds = 3)
)))
cat(fit$estimate@x, fit$estimate@std_error, seconds[["elapsed"]], "\n")
