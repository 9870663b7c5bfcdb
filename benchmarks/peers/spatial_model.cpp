// A spatial BBS model for TMB: Matern fields of log abundance and of its slope, by the SPDE
// approximation (Lindgren et al. 2011) on a square mesh, and independent random intercepts.
#include <TMB.hpp>

// Of a field with unit variance and precision (kappa^2 + laplacian)^2 / (4 pi kappa^2).
template <class Type>
Type compute_field_log_density(vector<Type> field, Type log_kappa,
                               const Eigen::SparseMatrix<Type> &laplacian, vector<Type> eigenvalues) {
  Type kappa_squared = exp(2 * log_kappa), variance = 4 * M_PI * kappa_squared;
  vector<Type> innovations = laplacian * field;
  innovations += kappa_squared * field;
  return log(eigenvalues + kappa_squared).sum() - field.size() * log(variance) / 2 -
         (innovations * innovations).sum() / (2 * variance);
}

template <class Type>
Type objective_function<Type>::operator()() {
  DATA_VECTOR(count);
  DATA_VECTOR(t);
  DATA_MATRIX(covariates);
  DATA_SPARSE_MATRIX(interpolation);  // runs by nodes
  DATA_SPARSE_MATRIX(memberships);    // runs by intercepts
  DATA_IVECTOR(grouping);             // of each intercept
  DATA_SPARSE_MATRIX(laplacian);
  DATA_VECTOR(eigenvalues);
  PARAMETER_VECTOR(coefficients);
  PARAMETER_VECTOR(level);
  PARAMETER_VECTOR(slope);
  PARAMETER_VECTOR(intercepts);
  PARAMETER_VECTOR(log_field_sd);
  PARAMETER_VECTOR(log_kappa);
  PARAMETER_VECTOR(log_sd);
  PARAMETER_VECTOR(log_dispersion);

  // A weak prior keeps a range that the data do not identify near the size of the mesh.
  Type log_density = dnorm(log_kappa, Type(-1.5), Type(1.5), true).sum();
  log_density += compute_field_log_density(level, log_kappa(0), laplacian, eigenvalues);
  log_density += compute_field_log_density(slope, log_kappa(1), laplacian, eigenvalues);
  log_density -= (intercepts * intercepts).sum() / 2;
  vector<Type> sd = exp(log_sd), field_sd = exp(log_field_sd);
  vector<Type> effects = intercepts * vector<Type>(sd(grouping));
  vector<Type> run_level = interpolation * level, run_slope = interpolation * slope;
  vector<Type> log_rate = memberships * effects;
  log_rate += vector<Type>(covariates * coefficients);
  log_rate += field_sd(0) * run_level + field_sd(1) * run_slope * t;
  // The variance exceeds the mean by a linear and a quadratic term, as in glmmTMB's nbinom12.
  for (int row = 0; row < count.size(); row++) {
    Type log_excess =
        log_rate(row) + logspace_add(log_dispersion(0), log_dispersion(1) + log_rate(row));
    log_density += dnbinom_robust(count(row), log_rate(row), log_excess, true);
  }
  return -log_density;
}
