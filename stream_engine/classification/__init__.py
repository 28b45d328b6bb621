"""Classifies trajectories by geolets and motion features, in batch and in the stream.

input        jumps, labels -> tracks
features     matching (geolets), motion; running keeps both up in the stream
training     training -> transformer -> partition, selection. Only these need scikit-learn
verdicts     verdicts -> classifier -> forest, stored by model_file
reasons      rules, explanation
"""
