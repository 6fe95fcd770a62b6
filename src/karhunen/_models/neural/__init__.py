"""Methods for spike trains and spike waveforms."""
