// The negative log-likelihoods that kinds.R gives to TMB, in one file because each compile takes a minute.
#include <TMB.hpp>

#undef TMB_OBJECTIVE_PTR
#define TMB_OBJECTIVE_PTR model

static const double half_log_two_pi = 0.91893853320467274178;

template <class Type> Type garch(objective_function<Type> *model)
{
    DATA_VECTOR(r);
    DATA_SCALAR(first);
    PARAMETER(mu);
    PARAMETER(log_omega);
    PARAMETER(logit_alpha);
    PARAMETER(logit_beta);
    Type omega = exp(log_omega), alpha = invlogit(logit_alpha), beta = invlogit(logit_beta);
    Type v = first, sum = 0;
    for (int i = 0; i < r.size(); i++) {
        Type e = r[i] - mu, square = e * e;
        sum += log(v) + square / v;
        v = omega + alpha * square + beta * v;
    }
    return sum / 2 + r.size() * half_log_two_pi;
}

template <class Type> Type kalman(objective_function<Type> *model)
{
    DATA_VECTOR(y);
    PARAMETER_VECTOR(log_sd); // of the noise, the level and the slope
    vector<Type> variance = exp(Type(2) * log_sd);
    Type level = y[0], slope = 0, p11 = 10, p12 = 0, p22 = 1, sum = 0;
    for (int i = 0; i < y.size(); i++) {
        Type e = y[i] - level, f = p11 + variance[0];
        Type k1 = p11 / f, k2 = p12 / f;
        sum += log(f) + e * e / f;
        slope += k2 * e;
        level += k1 * e + slope;
        Type q11 = p11 - k1 * p11, q12 = p12 - k1 * p12, q22 = p22 - k2 * p12;
        p11 = q11 + 2 * q12 + q22 + variance[1];
        p12 = q12 + q22;
        p22 = q22 + variance[2];
    }
    return sum / 2 + y.size() * half_log_two_pi;
}

template <class Type> Type hmm(objective_function<Type> *model)
{
    DATA_VECTOR(y);
    PARAMETER_VECTOR(mean);
    PARAMETER_VECTOR(log_sd);
    PARAMETER_MATRIX(log_odds); // of moving to states 1 and 2, against state 3
    Type move[3][3], precision[3], prior[3], sum = 0;
    for (int j = 0; j < 3; j++) {
        Type a = exp(log_odds(j, 0)), b = exp(log_odds(j, 1)), total = a + b + 1;
        move[j][0] = a / total;
        move[j][1] = b / total;
        move[j][2] = 1 / total;
        precision[j] = exp(-log_sd[j]);
        prior[j] = 1.0 / 3;
    }
    for (int i = 0; i < y.size(); i++) {
        Type joint[3];
        for (int j = 0; j < 3; j++) {
            Type z = (y[i] - mean[j]) * precision[j];
            joint[j] = prior[j] * exp(-0.5 * z * z) * precision[j];
        }
        Type total = joint[0] + joint[1] + joint[2];
        sum -= log(total);
        for (int k = 0; k < 3; k++)
            prior[k] = (joint[0] * move[0][k] + joint[1] * move[1][k] + joint[2] * move[2][k]) / total;
    }
    return sum + y.size() * half_log_two_pi;
}

template <class Type> Type huber(objective_function<Type> *model)
{
    DATA_VECTOR(y);
    DATA_MATRIX(X);
    PARAMETER_VECTOR(beta);
    PARAMETER(log_scale);
    Type k = 1.345, scale = exp(log_scale), sum = y.size() * log_scale;
    for (int i = 0; i < y.size(); i++) {
        Type fitted = beta[0];
        for (int j = 0; j < X.cols(); j++)
            fitted += beta[j + 1] * X(i, j);
        Type r = fabs((y[i] - fitted) / scale);
        sum += CppAD::CondExpLt(r, k, 0.5 * r * r, k * (r - k / 2));
    }
    return sum;
}

template <class Type> Type crossed(objective_function<Type> *model)
{
    DATA_VECTOR(y);
    DATA_MATRIX(X);
    DATA_IVECTOR(subject);
    DATA_IVECTOR(item);
    PARAMETER_VECTOR(beta);
    PARAMETER_VECTOR(log_sd);
    PARAMETER_VECTOR(u);
    PARAMETER_VECTOR(v);
    vector<Type> fixed = X * beta;
    Type sum = -dnorm(u, Type(0), exp(log_sd[0]), true).sum() - dnorm(v, Type(0), exp(log_sd[1]), true).sum();
    for (int i = 0; i < y.size(); i++) {
        Type eta = fixed[i] + u[subject[i]] + v[item[i]];
        sum += exp(eta) - y[i] * eta + std::lgamma(asDouble(y[i]) + 1);
    }
    return sum;
}

template <class Type> Type volatility(objective_function<Type> *model)
{
    DATA_VECTOR(r);
    PARAMETER(mu);
    PARAMETER(logit_phi);
    PARAMETER(log_sd);
    PARAMETER_VECTOR(h);
    Type phi = invlogit(logit_phi), sd = exp(log_sd);
    Type sum = -dnorm(h[0], Type(0), sd / sqrt(1 - phi * phi), true);
    for (int i = 1; i < r.size(); i++)
        sum -= dnorm(h[i], phi * h[i - 1], sd, true);
    for (int i = 0; i < r.size(); i++)
        sum -= dnorm(r[i], Type(0), exp((mu + h[i]) / 2), true);
    return sum;
}

#undef TMB_OBJECTIVE_PTR
#define TMB_OBJECTIVE_PTR this

template <class Type> Type objective_function<Type>::operator()()
{
    DATA_STRING(name);
    if (name == "garch")
        return garch(this);
    if (name == "kalman")
        return kalman(this);
    if (name == "hmm")
        return hmm(this);
    if (name == "huber")
        return huber(this);
    if (name == "crossed")
        return crossed(this);
    if (name == "volatility")
        return volatility(this);
    Rf_error("no model is called %s", name.c_str());
}
