-- A large pose graph, without standard errors.
return require("pose_graph")("pose graph, 50,001 unknowns", 16668, false)
