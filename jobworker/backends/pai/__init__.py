"""Alibaba Cloud PAI: training jobs (`dlc`), pipeline runs (`pipeline`), and what the two share."""
