use proptest::test_runner::{Config, RngSeed};

pub fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(5477),
        failure_persistence: None,
        ..Config::default()
    }
}
