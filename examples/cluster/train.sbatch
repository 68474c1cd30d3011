#!/bin/bash
#SBATCH --job-name=weir-digits
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --time=00:10:00
#
# Submit it from the top of the checkout, with a Python on the PATH that has Weir and PyTorch:
#
#     sbatch examples/cluster/train.sbatch
#     WEIR_SWITCH=10.0.0.100 sbatch examples/cluster/train.sbatch
#
# srun starts one rank for each task. Weir finds the ranks and rank 0's host in Slurm's variables.
# The script asks for Gloo, and `python -m weir.torch` gives it Weir.

srun --kill-on-bad-exit python -m weir.torch examples/digits.py --backend gloo "$@"
