"""What the measure `wide` is made of: a fleet with something of everything, the features, the interfaces."""
