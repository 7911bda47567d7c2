// The fits of kinds/ by Ceres. Usage: ceres FOLDER KIND RUNS
// Prints the seconds, the sum of squares, and the sum of the standard errors.
#include "peer.h"

#include <Eigen/Dense>
#include <algorithm>
#include <array>
#include <ceres/ceres.h>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

struct Answer {
    double squares = 0, errors = 0;
};

// Each kind loads its data, and returns the fit to be timed.
using Fit = std::function<Answer()>;

static size_t length(const char *folder, const char *name)
{
    return std::filesystem::file_size(std::filesystem::path(folder) / name) / sizeof(double);
}

// Returns the sum of squares. Ceres's default of 1e-6 would stop as far from the optimum as the comparison allows.
static double solve(ceres::Problem &problem, ceres::Solver::Options options)
{
    options.function_tolerance = 1e-8;
    options.logging_type = ceres::SILENT;
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
    CHECK(summary.termination_type == ceres::CONVERGENCE) << summary.message;
    return 2 * summary.final_cost;
}

struct Curve {
    static constexpr int points = 24;
    const double *log_dose, *y;

    template <class T> bool operator()(const T *p, T *residuals) const
    {
        for (int i = 0; i < points; i++)
            residuals[i] = p[0] + (p[1] - p[0]) / (1.0 + exp(p[3] * (p[2] - log_dose[i]))) - y[i];
        return true;
    }
};

static Answer fit_curve(const Curve &curve)
{
    ceres::Solver::Options options;
    options.linear_solver_type = ceres::DENSE_NORMAL_CHOLESKY;
    auto [least, most] = std::minmax_element(curve.y, curve.y + Curve::points);
    double p[4] = {*least, *most, 0, 1};
    auto *cost = new ceres::AutoDiffCostFunction<Curve, Curve::points, 4>(new Curve(curve));
    ceres::Problem problem;
    problem.AddResidualBlock(cost, nullptr, p);
    double squares = solve(problem, options);

    Eigen::Matrix<double, Curve::points, 4, Eigen::RowMajor> J;
    double residuals[Curve::points], *at = p, *jacobian = J.data();
    cost->Evaluate(&at, residuals, &jacobian);
    Eigen::Matrix4d covariance = (J.transpose() * J).inverse() * squares / (Curve::points - 4);
    return {squares, covariance.diagonal().cwiseSqrt().sum()};
}

static Fit curves(const char *folder)
{
    size_t rows = length(folder, "y");
    const double *log_dose = load(folder, "log_dose", Curve::points), *y = load(folder, "y", rows);
    return [=] {
        Answer total;
        for (size_t first = 0; first < rows; first += Curve::points) {
            Answer answer = fit_curve({log_dose, y + first});
            total.squares += answer.squares;
            total.errors += answer.errors;
        }
        return total;
    };
}

struct Sighting {
    double ahead, left, turn;

    template <class T> bool operator()(const T *from, const T *to, T *residuals) const
    {
        T c = cos(from[2]), s = sin(from[2]), dx = to[0] - from[0], dy = to[1] - from[1];
        residuals[0] = (c * dx + s * dy - ahead) / 0.05;
        residuals[1] = (c * dy - s * dx - left) / 0.05;
        residuals[2] = (to[2] - from[2] - turn) / 0.02;
        return true;
    }
};

using Poses = std::vector<std::array<double, 3>>;

static double pose_errors(ceres::Problem &problem, const Poses &poses, double squares)
{
    std::vector<std::pair<const double *, const double *>> blocks;
    for (size_t i = 1; i < poses.size(); i++)
        blocks.emplace_back(poses[i].data(), poses[i].data());
    ceres::Covariance covariance({});
    CHECK(covariance.Compute(blocks, &problem));
    double variance = squares / (problem.NumResiduals() - 3 * blocks.size()), sum = 0;
    for (auto &block : blocks) {
        Eigen::Matrix3d V;
        covariance.GetCovarianceBlock(block.first, block.second, V.data());
        sum += (variance * V.diagonal()).cwiseSqrt().sum();
    }
    return sum;
}

static Fit pose_graph(const char *folder, bool with_errors)
{
    size_t rows = length(folder, "from"), unknown = length(folder, "x");
    const double *from = load(folder, "from", rows), *to = load(folder, "to", rows);
    const double *ahead = load(folder, "ahead", rows), *left = load(folder, "left", rows);
    const double *turn = load(folder, "turn", rows);
    const double *x = load(folder, "x", unknown), *y = load(folder, "y", unknown);
    const double *angle = load(folder, "angle", unknown);
    return [=] {
        Poses poses = {{0, 0, 0}};
        for (size_t i = 0; i < unknown; i++)
            poses.push_back({x[i], y[i], angle[i]});
        ceres::Problem problem;
        for (size_t i = 0; i < rows; i++) {
            auto *cost = new ceres::AutoDiffCostFunction<Sighting, 3, 3, 3>(new Sighting{ahead[i], left[i], turn[i]});
            problem.AddResidualBlock(cost, nullptr, poses[from[i] - 1].data(), poses[to[i] - 1].data());
        }
        problem.SetParameterBlockConstant(poses[0].data());
        ceres::Solver::Options options;
        options.linear_solver_type = ceres::SPARSE_NORMAL_CHOLESKY;
        options.initial_trust_region_radius = 1e12; // the default's damping takes twice the iterations
        double squares = solve(problem, options);
        return Answer{squares, with_errors ? pose_errors(problem, poses, squares) : 0};
    };
}

int main(int, char **arguments)
{
    const std::map<std::string, Fit (*)(const char *)> kinds = {
        {"curves", curves},
        {"poses", [](const char *folder) { return pose_graph(folder, true); }},
        {"many_poses", [](const char *folder) { return pose_graph(folder, false); }},
    };
    Fit fit = kinds.at(arguments[2])(arguments[1]);
    Answer answer;
    double least = INFINITY;
    for (int run = std::stoi(arguments[3]); run > 0; run--) {
        double began = now();
        answer = fit();
        least = std::min(least, now() - began);
    }
    printf("%g %.15g %g\n", least, answer.squares, answer.errors);
}
