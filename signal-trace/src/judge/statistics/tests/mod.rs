mod changes;
mod noise;
mod services;
