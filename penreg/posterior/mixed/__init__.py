"""The variances and correlations of random effects, as lme4 and glmmTMB estimate them."""
