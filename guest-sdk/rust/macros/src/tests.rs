//! The messages that authors get for mistakes. `tests/plugins/kinds` exercises the code that is generated.

use quote::quote;

use crate::expand::plugin;

#[test]
fn mistakes_say_what_to_write() {
    let processor = quote!(
        #[processor]
        fn p() {}
    );
    let total = quote!(
        #[aggregator]
        fn total(sum: &mut i64) {}
    );
    let cases = [
        (
            quote!(
                fn helper() {}
            ),
            "this plugin has no functions",
        ),
        (
            quote!(
                #[filter(x)]
                fn f() {}
            ),
            "`#[filter]` takes no options",
        ),
        (
            quote!(
                #[filter]
                #[key]
                fn f() {}
            ),
            "only one kind",
        ),
        (
            quote!(
                #[filter]
                async fn f() {}
            ),
            "cannot be `async`",
        ),
        (
            quote!(
                #[filter]
                fn f<T>(value: T) {}
            ),
            "needs concrete types",
        ),
        (
            quote!(
                #[filter]
                fn f(a: u8, b: u8) {}
            ),
            "`#[filter]` takes the value, `&Settings`",
        ),
        (
            quote!(
                #[filter]
                fn f(limits: Settings) {}
            ),
            "take this as `&Settings`",
        ),
        (
            quote!(
                #[filter]
                fn f(seen: Store<u8, u8>) {}
            ),
            "only a `#[processor]`",
        ),
        (
            quote!(
                #[processor]
                fn f(p: &mut Processor) {}
            ),
            "take this as `&Processor`",
        ),
        (
            quote!(
                #[processor]
                fn f(_: Store<u8, u8>) {}
            ),
            "name this parameter after its store",
        ),
        (
            quote!(
                #[aggregator]
                fn f(sum: &i64) {}
            ),
            "must be the accumulator",
        ),
        (
            quote!(
                #[aggregator(v = 1)]
                fn f() {}
            ),
            "`#[aggregator(version = 1)]`",
        ),
        (quote!(#total #[merge] fn f() {}), "write `#[merge(FUNCTION)]`"),
        (quote!(#total #[merge(sum)] fn f() {}), "no `#[aggregator]` or `#[reducer]` named `sum`"),
        (quote!(#total #[timer(total)] fn f() {}), "no `#[processor]` named `total`"),
        (
            quote!(#processor #[timer(p)] fn f() {} #[timer(p)] fn g() {}),
            "already has a `#[timer]`",
        ),
        (quote!(#processor #[schedule(p)] fn f() {}), "every = \"10s\""),
        (quote!(#processor #[schedule(p, every = "0s")] fn f() {}), "expected an interval"),
    ];
    for (items, expected) in cases {
        let error = plugin(quote!(), quote!(mod rules { #items })).unwrap_err().to_string();
        assert!(error.contains(expected), "{items}: {error}");
    }
    for item in [
        quote!(
            mod rules;
        ),
        quote!(
            fn rules() {}
        ),
    ] {
        assert!(plugin(quote!(), item).unwrap_err().to_string().contains("a module with a body"));
    }
}
