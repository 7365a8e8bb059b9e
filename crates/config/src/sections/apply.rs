//! Handing a table's limits to a builder.

/// Gives `$builder` each listed key that `$section` sets, through the method of the key's name.
macro_rules! apply {
    ($section:expr => $builder:expr, counts: [$($key:ident),+ $(,)?]) => {{
        let mut builder = $builder;
        $(if let Some(count) = $section.$key {
            builder = builder.$key(count.into());
        })+
        builder
    }};
    ($section:expr => $builder:expr, $expand:expr, durations: [$($key:ident),+ $(,)?]) => {{
        let mut builder = $builder;
        $(if let Some(duration) = $expand.setting(&$section.$key).await? {
            builder = builder.$key(duration);
        })+
        builder
    }};
}
