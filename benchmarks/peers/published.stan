// The published model, vectorised. Rows are sorted with the zeros first. Strongly identified effects
// (cell levels, routes, and with eBird the BCRs' slopes) are centred; the rest are non-centred.
functions {
  real zero_inflated_lp(array[] int y, vector log_rate, int zeros, real omega) {
    int n = size(y);
    if (n == 0) return 0;
    return sum(log(omega + (1 - omega) * exp(-exp(log_rate[:zeros]))))
           + (n - zeros) * log1m(omega)
           + dot_product(to_vector(y[zeros + 1:]), log_rate[zeros + 1:])
           - sum(exp(log_rate[zeros + 1:]));
  }
}
data {
  int n_cells, n_years, n_bcrs, n_variances;
  array[n_cells] int bcr;
  vector[n_years] year;
  int bbs_n, bbs_zeros, bbs_groups, ebird_n, ebird_zeros, ebird_groups;
  array[bbs_n] int bbs_count, bbs_cell_year, bbs_group;
  vector[bbs_n] first_year;
  real bbs_offset;
  array[ebird_n] int ebird_count, ebird_cell_year, ebird_group;
  matrix[ebird_n, 6] effort;
}
transformed data {
  int joint = ebird_n > 0;
  // Flattened, because with --O1 to_vector of a transposed matrix parameter has the wrong order.
  int n_field = n_cells * n_years;
  array[n_field] int cell_index;
  vector[n_field] centred_year;
  for (k in 1:n_field) {
    cell_index[k] = (k - 1) %/% n_years + 1;
    centred_year[k] = year[(k - 1) % n_years + 1];
  }
}
parameters {
  real mu_alpha, mu_beta, bbs_first_year;
  vector<lower=0>[n_variances] variances;
  vector<lower=0, upper=1>[1 + joint] omega;
  vector[7 * joint] coefficients;
  vector[n_bcrs] alpha_bcr, raw_beta_bcr;
  vector[n_cells] alpha, z_beta;
  vector[n_field] z_gamma;
  vector[bbs_groups] bbs_effect;
  vector[ebird_groups] z_ebird;
}
transformed parameters {
  vector[n_variances] sds = sqrt(variances);
  vector[n_bcrs] beta_bcr = joint ? raw_beta_bcr : mu_beta + sds[3] * raw_beta_bcr;
  vector[n_cells] beta = beta_bcr[bcr] + sds[4] * z_beta;
  vector[n_field] log_gamma = alpha[cell_index] + beta[cell_index] .* centred_year + sds[5] * z_gamma;
}
model {
  [mu_alpha, mu_beta, bbs_first_year] ~ normal(0, 10);
  coefficients ~ normal(0, 10);
  variances ~ inv_gamma(0.01, 0.01);
  alpha_bcr ~ normal(mu_alpha, sds[1]);
  alpha ~ normal(alpha_bcr[bcr], sds[2]);
  if (joint) raw_beta_bcr ~ normal(mu_beta, sds[3]);
  else raw_beta_bcr ~ std_normal();
  z_beta ~ std_normal();
  z_gamma ~ std_normal();
  bbs_effect ~ normal(0, sds[6]);
  z_ebird ~ std_normal();
  target += zero_inflated_lp(bbs_count, log_gamma[bbs_cell_year] + bbs_first_year * first_year
                             + (bbs_offset + bbs_effect)[bbs_group], bbs_zeros, omega[1]);
  if (joint) {
    target += zero_inflated_lp(ebird_count, log_gamma[ebird_cell_year] + effort * coefficients[2:]
                               + (coefficients[1] + sds[7] * z_ebird)[ebird_group],
                               ebird_zeros, omega[2]);
  }
}
