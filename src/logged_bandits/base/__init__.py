"""What every package needs: errors, estimates, mergeable moments, hashes and the stored formats."""
