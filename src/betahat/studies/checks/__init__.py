"""What a careful statistician looks for before believing a comparison. `audit` runs them all."""
