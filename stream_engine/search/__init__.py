"""Similar subtrajectory search, over stored trajectories and in the stream.

measures          warping (DTW and Frechet), t2vec
stored, exact     history -> index -> exact
stored, others    history -> stretches, splitting, policy
in the stream     routes -> watches -> passages
learning          training -> t2vec_training, policy_training -> model
"""
