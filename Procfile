web: jobworker flower
worker: jobworker worker
beat: jobworker beat
