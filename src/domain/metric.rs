//! The table of metrics.

macro_rules! metrics {
    ($($id:ident $name:literal $unit:literal $better:expr;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Metric { $($id),* }

        impl Metric {
            pub fn name(self) -> &'static str {
                match self { $(Self::$id => $name),* }
            }
        }
    };
}

metrics! {
    PrefillTokS "prefill_tok_s" "tok/s" Some(Higher);
    DecodeTokS "decode_tok_s" "tok/s" Some(Higher);
    LoadS "load_s" "s" Some(Lower);
    PeakRssBytes "peak_rss_bytes" "bytes" Some(Lower);
}
