worker: jobworker worker
beat: jobworker beat
flower: jobworker flower
